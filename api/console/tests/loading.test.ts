// The order in which the page loads its code and its data.

import assert from "node:assert/strict";
import { describe } from "node:test";
import type { Page, Route } from "playwright-core";
import { waitForText, waitForTexts } from "./support/browser.ts";
import { CONCURRENCY, testOn } from "./support/fixture.ts";

/** Reloads `page`, and returns its first request for `urlPattern`. Every such request stays pending. */
async function reloadAndIntercept(page: Page, urlPattern: string): Promise<Route> {
  const consoleUrl = page.url();
  // Leaving the page first ends its requests, which could also match.
  await page.goto(new URL("console/licenses.txt", consoleUrl).href);
  const { promise, resolve } = Promise.withResolvers<Route>();
  await page.route(urlPattern, resolve);
  await page.goto(consoleUrl);
  return promise;
}

describe("loading", { concurrency: CONCURRENCY }, () => {
  testOn(
    "gateway",
    "threads are listed before the Markdown parser loads, and messages after",
    async ({ lead, openConsole }) => {
      await lead.send("**bold** text");
      const page = await openConsole();

      const parserRoute = await reloadAndIntercept(page, "**/markdown.js");
      await waitForText(page, "#threads", "bold text");
      await waitForText(page, "#agents", "lead");
      assert.equal(await page.locator(".content").count(), 0);

      await parserRoute.fallback();
      await waitForText(page, ".content strong", "bold");
    },
  );

  testOn(
    "local",
    "messages are shown verbatim if the Markdown parser fails to load",
    async ({ lead, openConsole }) => {
      await lead.send("**bold** text");
      const page = await openConsole();

      await (await reloadAndIntercept(page, "**/markdown.js")).abort();

      await waitForText(page, ".content pre", "**bold** text");
    },
  );

  testOn(
    "local",
    "the totals include an event between the overview and the first notification",
    async ({ lead, openConsole }) => {
      const page = await openConsole();
      // The periodic refresh would correct the totals too, so intervals are disabled.
      await page.addInitScript(() => Object.assign(window, { setInterval: () => 0 }));
      const changesRoute = await reloadAndIntercept(page, "**/v2/changes*");
      await page.waitForFunction(() =>
        performance.getEntriesByType("resource").some(({ name }) => name.includes("v2/overview")),
      );

      await lead.send("job", { targets: ["bob"] });
      await changesRoute.fallback();

      await waitForTexts(page, "#totals div:first-child dd", ["1"]);
    },
  );
});
