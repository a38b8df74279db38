// Used by bench/conversations.py. Reads sign-in links from standard input and opens each with an
// empty cache. Prints the milliseconds from navigation to the first frame that shows threads, and
// to the first that shows charts.

import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { launchBrowser } from "./support/browser.ts";

const PAGE_LOAD_COUNT = 10;
const IDLE_INTERVAL_MS = 500;
const MAX_IDLE_CPU_SECONDS = 0.025;

declare global {
  var renderTimes: Promise<number[]>;
}

function recordRenderTimes() {
  const waitForFrame = (predicate: () => unknown) =>
    new Promise<number>((resolve) => {
      const checkFrame = (): unknown =>
        predicate() ? resolve(performance.now()) : requestAnimationFrame(checkFrame);
      requestAnimationFrame(checkFrame);
    });
  window.renderTimes = Promise.all([
    waitForFrame(() => document.querySelector("#threads li")),
    waitForFrame(
      () =>
        Number(document.querySelector<SVGPolylineElement>(".chart polyline")?.points.length) > 2,
    ),
  ]);
}

const browser = await launchBrowser();
const browserSession = await browser.newBrowserCDPSession();

async function getBrowserCpuSeconds(): Promise<number> {
  const { processInfo } = await browserSession.send("SystemInfo.getProcessInfo");
  return processInfo.reduce((sum, { cpuTime }) => sum + cpuTime, 0);
}

/**
 * Each page has a new window, for which Chromium starts the renderer of its address bar's popup.
 * That takes over a second of CPU time, which would compete with the page.
 */
async function waitForIdleBrowser(): Promise<void> {
  let startCpuSeconds: number;
  do {
    startCpuSeconds = await getBrowserCpuSeconds();
    await setTimeout(IDLE_INTERVAL_MS);
  } while ((await getBrowserCpuSeconds()) - startCpuSeconds > MAX_IDLE_CPU_SECONDS);
}

const samples: number[][] = [];
for await (const line of createInterface(process.stdin)) {
  const page = await browser.newPage();
  await page.addInitScript(recordRenderTimes);
  await waitForIdleBrowser();
  await page.goto(JSON.parse(line).url);
  samples.push(await page.evaluate(() => window.renderTimes));
  await page.close();
  if (samples.length === PAGE_LOAD_COUNT) break;
}
await browser.close();
const getColumn = (index: number) => samples.map((sample) => sample[index]);
console.log(JSON.stringify({ "first view": getColumn(0), "charts, filled in": getColumn(1) }));
process.exit();
