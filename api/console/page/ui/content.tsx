// Renders a sender's text as Markdown, code or a diff.
//
// Invariant: the text never becomes markup or a request. Only the parser's tokens are used, each
// mapped to a fixed element, and an image is rendered as a link.

import type { Token } from "markdown-it";
import { type ComponentChild, type ComponentChildren, Fragment, h } from "preact";
import { useContext, useMemo, useState } from "preact/hooks";
import { formatQuantity } from "../core/format.ts";
import { type MarkdownParser, markdownParser } from "../core/markdown-loader.ts";
import { useStore } from "../core/store.ts";
import { HighlightContext, Highlighted } from "./highlight.tsx";

/** Longer text is clipped until the user expands it. */
const MAX_COLLAPSED_LINES = 40;
const MAX_COLLAPSED_CHARACTERS = 4000;

const DIFF_HEADER = /^(?:diff --git |--- .*\n\+\+\+ |@@ -\d)/m;
const CONTAINER_TAGS = new Set(
  "p blockquote ul ol li em strong s table thead tbody tr th td".split(" "),
);

interface ContentProps {
  text: string;
  contentType?: string;
  /** Shows `text` exactly, in a monospace font. */
  isVerbatim?: boolean;
}

export function Content({ text, contentType = "", isVerbatim = false }: ContentProps) {
  const parser = useStore(markdownParser);
  const body = useMemo(
    () =>
      isVerbatim || !parser ? <CodeBlock text={text} /> : renderText(text, contentType, parser),
    [text, contentType, isVerbatim, parser],
  );
  const [isExpanded, setExpanded] = useState<boolean>();
  const hasMatches = useContext(HighlightContext) !== null;
  const lineCount = text.split("\n").length;
  const isLong = lineCount > MAX_COLLAPSED_LINES || text.length > MAX_COLLAPSED_CHARACTERS;
  const isClipped = isLong && !(isExpanded ?? hasMatches);
  return (
    <>
      <div class={isClipped ? "content clipped" : "content"}>{body}</div>
      {isLong && (
        <button type="button" class="small expand" onClick={() => setExpanded(isClipped)}>
          {isClipped ? `Show all (${formatQuantity(lineCount, "line")})` : "Show less"}
        </button>
      )}
    </>
  );
}

export function CodeBlock({ text, language = "" }: { text: string; language?: string }) {
  const isDiff = /diff|patch/.test(language) || DIFF_HEADER.test(text);
  if (!isDiff) {
    return (
      <pre>
        <Highlighted text={text} />
      </pre>
    );
  }
  return (
    <pre class="diff">
      {text.split(/(?<=\n)/).map((line, index) => (
        <span key={index} class={classifyDiffLine(line)}>
          <Highlighted text={line} />
        </span>
      ))}
    </pre>
  );
}

function classifyDiffLine(line: string): string | undefined {
  if (/^(diff |index |--- |\+\+\+ |@@ )/.test(line)) return "diff-header";
  if (line.startsWith("+")) return "added";
  return line.startsWith("-") ? "removed" : undefined;
}

/** Agents write Markdown as `text/plain`, and often paste a diff or JSON without a code fence. */
function renderText(text: string, contentType: string, parser: MarkdownParser): ComponentChildren {
  const isProse =
    /^(text\/(plain|markdown).*)?$/.test(contentType) && !/^\s*\[?\s*\{\s*"/.test(text);
  if (!isProse) return <CodeBlock text={text} language={contentType} />;
  const diffStart = text.search(DIFF_HEADER);
  if (diffStart < 0 || /^ *(```|~~~)/m.test(text.slice(0, diffStart))) {
    return renderTokens(parser.parse(text, {}));
  }
  const introduction = renderTokens(parser.parse(text.slice(0, diffStart), {}));
  return [...introduction, <CodeBlock key="diff" text={text.slice(diffStart)} />];
}

/** `tokens` is flat: the `nesting` of a token opens (1) or closes (-1) an element. */
function renderTokens(tokens: Token[]): ComponentChild[] {
  const ancestors: { opener: Token; siblings: ComponentChild[] }[] = [];
  let children: ComponentChild[] = [];
  for (const token of tokens) {
    const parent = token.nesting < 0 ? ancestors.pop() : undefined;
    if (parent) {
      parent.siblings.push(renderContainer(parent.opener, children));
      children = parent.siblings;
    } else if (token.nesting > 0) {
      ancestors.push({ opener: token, siblings: children });
      children = [];
    } else {
      children.push(renderLeaf(token));
    }
  }
  return children;
}

function renderContainer(token: Token, children: ComponentChild[]): ComponentChild {
  if (token.type === "link_open") return renderLink(String(token.attrGet("href")), children);
  // A sender's heading is not part of the page's outline.
  if (token.type === "heading_open") return <p class="heading">{children}</p>;
  if (token.hidden || !CONTAINER_TAGS.has(token.tag)) return h(Fragment, null, children);
  return h(token.tag, { start: token.attrGet("start") ?? undefined }, children);
}

function renderLeaf(token: Token): ComponentChild {
  const text = <Highlighted text={token.content} />;
  switch (token.type) {
    case "inline":
      return renderTokens(token.children ?? []);
    case "fence":
    case "code_block":
      return <CodeBlock text={token.content} language={token.info} />;
    case "code_inline":
      return <code>{text}</code>;
    case "image":
      return renderLink(String(token.attrGet("src")), ["Image: ", text]);
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return text;
  }
}

function renderLink(url: string, children: ComponentChild[]): ComponentChild {
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return [...children, ` (${url})`];
  return (
    <a href={url} title={url} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}
