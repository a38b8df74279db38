// Loads the Markdown parser, which is a separate bundle because the first view does not need it.

import type { parser } from "../markdown.ts";
import { Store, useStore } from "./store.ts";

export type MarkdownParser = typeof parser;

/** Undefined until the load has ended, and null if it failed. */
export const markdownParser = new Store<MarkdownParser | null | undefined>(undefined);

/** Never rejects: without the parser, each message is shown verbatim. */
export async function loadMarkdownParser(): Promise<void> {
  const module = await import("../markdown.ts").catch(() => null);
  markdownParser.value = module?.parser ?? null;
}

/**
 * Returns undefined while the parser is loading, and then `messages`. A message that was rendered
 * before the parser arrived would change its height while the user reads it.
 */
export function useAfterParserLoad<T>(messages: T): T | undefined {
  return useStore(markdownParser) === undefined ? undefined : messages;
}
