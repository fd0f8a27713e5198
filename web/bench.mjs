// Measures a page: its size, the time to its first finding, and the time to answer a range.
// Usage: node bench.mjs PAGE.html CHROMIUM
import { chromium } from "@playwright/test";
import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [file, executablePath] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
const session = await page.context().newCDPSession(page);
await page.goto(pathToFileURL(file).href);
const busy = async () =>
  (await session.send("Performance.getMetrics")).metrics.find(({ name }) => name === "ThreadTime").value * 1000;

/** Prints how long `step` takes until it is painted: by the clock, and on the page's own thread. */
async function measure(name, rounds, step) {
  const [clock, processor] = [[], []];
  for (let round = 1; round <= rounds; round++) {
    // The count starts again here, as it does when a page loads.
    await session.send("Performance.disable");
    await session.send("Performance.enable", { timeDomain: "threadTicks" });
    const start = performance.now();
    await step(round);
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    clock.push(performance.now() - start);
    processor.push(await busy());
  }
  const summary = (times) =>
    `median ${Math.round(times.sort((a, b) => a - b)[rounds >> 1])} ms, worst ${Math.round(times.at(-1))} ms`;
  console.log(`${name}: ${summary(clock)}; processor time: ${summary(processor)}`);
}

const show = (hash) =>
  page.evaluate(
    (hash) =>
      new Promise((done) => (addEventListener("hashchange", () => done(), { once: true }), (location.hash = hash))),
    hash,
  );

console.log(`size: ${(statSync(file).size / 1e6).toFixed(1)} MB`);
await measure("first finding", 5, async () => {
  await page.reload();
  if (!(await page.evaluate(() => !!document.querySelector(".card h3")))) throw new Error("the page has no finding");
});
for (const view of ["timeline", "table", "flame"]) {
  await measure(`opening the ${view}`, 1, () => show(`view=${view}`));
  await measure(`a range in the ${view}`, 9, (round) =>
    show(`view=${view}&range=${round * 2e13}%0A${round * 3e13 + 3e14}`),
  );
}
await browser.close();
