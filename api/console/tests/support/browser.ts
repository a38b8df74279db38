// Chromium, and the checks that apply to every page.
//
// Each panel loads its data independently, so the state of one implies nothing about another. A
// test waits for exactly the condition that it expects, and asserts directly only an invariant.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import axe from "axe-core";
import { type BrowserContext, chromium, type Page } from "playwright-core";

export function launchBrowser() {
  const findChromium = () =>
    execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" });
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? findChromium().trim(),
    args: ["--disable-gpu", "--disable-quic", "--ignore-certificate-errors"],
    ignoreDefaultArgs: ["--disable-back-forward-cache"],
  });
}

/** With `PAGE_FROM_DISK=1`, the tests use `dist` instead of the copy in the executable. */
export async function servePageFromDisk(context: BrowserContext): Promise<void> {
  if (!process.env.PAGE_FROM_DISK) return;
  await context.route(/console\/\w+\.(js|css)$/, (route) => {
    const name = route.request().url().split("/").at(-1) ?? "";
    return route.fulfill({ path: join(import.meta.dirname, "../../dist", name) });
  });
}

/** Returns a list that collects uncaught exceptions, CSP violations and requests to other origins. */
export function collectViolations(context: BrowserContext, origin: string): string[] {
  const violations: string[] = [];
  context.on("weberror", (error) => violations.push(error.error().message));
  context.on("console", (message) => {
    if (/Policy|Trusted/.test(message.text())) violations.push(message.text());
  });
  context.on("request", (request) => {
    if (new URL(request.url()).origin !== origin) violations.push(request.url());
  });
  return violations;
}

/** Waits until a visible element that matches `selector` contains `text`. */
export const waitForText = (page: Page, selector: string, text: string | RegExp) =>
  page.locator(selector).filter({ hasText: text, visible: true }).first().waitFor();

export const waitForAbsence = (page: Page, selector: string, text: string) =>
  page.locator(selector).filter({ hasText: text }).first().waitFor({ state: "detached" });

/** Waits until the texts of the elements that match `selector` are exactly `expectedTexts`. */
export const waitForTexts = (page: Page, selector: string, expectedTexts: string[]) =>
  page.waitForFunction(
    ({ selector, expectedJson }) => {
      const texts = [...document.querySelectorAll(selector)].map((node) => node.textContent);
      return JSON.stringify(texts) === expectedJson;
    },
    { selector, expectedJson: JSON.stringify(expectedTexts) },
  );

export const waitForCount = (page: Page, selector: string, expectedCount: number) =>
  page.waitForFunction(
    ({ selector, expectedCount }) => document.querySelectorAll(selector).length === expectedCount,
    { selector, expectedCount },
  );

export const findButton = (page: Page, name: string) =>
  page.getByRole("button", { name, exact: true }).first();

export async function pressKeys(page: Page, ...keys: string[]): Promise<void> {
  for (const key of keys) await page.keyboard.press(key);
}

/** Presses Tab until the focused element matches `selector`. */
export async function tabTo(page: Page, selector: string): Promise<void> {
  for (let count = 0; count < 60; count += 1) {
    await page.keyboard.press("Tab");
    if (await page.locator(":focus").and(page.locator(selector)).count()) return;
  }
  assert.fail(`60 presses of Tab did not reach ${selector}`);
}

export async function submitText(page: Page, label: string, text: string): Promise<void> {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

/** Fails if axe-core reports a serious or critical violation. */
export async function assertAccessible(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run()");
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const findings = serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
  assert.deepEqual(findings, []);
}
