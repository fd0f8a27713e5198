// Measures a page: its size, the time to its first finding, and the time to answer a range.
// Usage: node bench.mjs PAGE.html CHROMIUM
import { chromium } from "@playwright/test";
import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [file, executablePath] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const summary = (times) =>
  `median ${Math.round(times.sort((a, b) => a - b)[times.length >> 1])} ms, worst ${Math.round(times.at(-1))} ms`;
console.log(`size: ${(statSync(file).size / 1e6).toFixed(1)} MB`);

/** Changes the address, and gives the time at which that has been painted. */
const show = (page, hash) =>
  page.evaluate(async (hash) => {
    const start = performance.now();
    if (hash)
      await new Promise((done) => (addEventListener("hashchange", done, { once: true }), (location.hash = hash)));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - (hash ? start : 0);
  }, hash);

const loads = [];
let page;
for (let round = 0; round < 5; round++) {
  await page?.close();
  page = await browser.newPage();
  await page.goto(pathToFileURL(file).href);
  if (!(await page.evaluate(() => document.querySelector(".card h3")))) throw new Error("the page has no finding");
  loads.push(await show(page, ""));
}
console.log(`first finding: ${summary(loads)}`);
for (const view of ["timeline", "table", "flame"]) {
  await show(page, `view=${view}`);
  const times = [];
  for (let round = 1; round <= 9; round++)
    times.push(await show(page, `view=${view}&range=${round * 2e13}%0A${round * 3e13 + 3e14}`));
  console.log(`a range in the ${view}: ${summary(times)}`);
}
await browser.close();
