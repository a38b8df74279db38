// The entry point of the second bundle: the Markdown parser, which is larger than the rest of the
// page. Import it only through `core/markdown-loader.ts`.

import MarkdownIt from "markdown-it";

// A link reference definition would hide its text from the reader.
export const parser = new MarkdownIt({ html: false, linkify: true }).disable("reference");
