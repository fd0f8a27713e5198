import { expect, type Page } from "@playwright/test";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { button, chart, drag, type Sandbox, test, trace, UNBURY } from "./support";

const rows = (page: Page) => page.getByRole("row").locator(".name");

test("the ten lost ints show without a click or a scroll, on a phone too", async ({ page, sandbox }) => {
  sandbox.record("examples/ten_ints.cpp");
  await page.goto(sandbox.page("report", "recording"));
  for (const width of [1280, 375]) {
    await page.setViewportSize({ width, height: 720 });
    for (const text of ["1 leak in program", "40 B lost in 10 blocks", "AllocSmallAmount", "return new int(val);"]) {
      await expect(page.getByText(text)).toBeInViewport({ ratio: 1 });
    }
    await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
  }
});

test("a copied suppression takes its leak out, and the page still counts it", async ({ page, context, sandbox }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  sandbox.record("examples/ten_ints.cpp");
  await page.goto(sandbox.page("report", "recording"));
  await button(page, "Copy a suppression").click();
  await expect(button(page, "Copied")).toBeVisible();
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  const file = sandbox.write("copied.supp", copied.replace("leak in", "<img src=x>"));
  await page.goto(sandbox.page("report", "recording", "--suppressions", file));
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("No leaks in program");
  await expect(page.getByText("Suppressed: 40 B in 10 blocks")).toContainText("<img src=x> AllocSmallAmount");
});

test("a minor leak is folded away until it is asked for", async ({ page, sandbox }) => {
  sandbox.build("test-programs/verdict/tool.c");
  sandbox.run("sh", "-ec", "mkdir -p env/bin env/conda-meta; strip -g program -o env/bin/tool");
  sandbox.run(UNBURY, "run", "-o", "recording", "--", "env/bin/tool");
  await page.goto(sandbox.page("report", "recording"));
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("1 minor leak in tool");
  await expect(page.getByText("32 B lost in 1 block")).toBeHidden();
  await page.getByText("1 minor leak in installed code").click();
  await expect(page.getByText("32 B lost in 1 block")).toBeVisible();
});

test("the count graph has ten steps", async ({ page, sandbox }) => {
  sandbox.record("test-programs/page/ten_steps.c");
  await page.goto(`${sandbox.page("report", "recording")}#view=timeline`);
  // The heights at which the curve's colour runs level, from left to right.
  const levels = () =>
    chart(page, "Outstanding count")
      .locator("canvas")
      .evaluate((canvas: HTMLCanvasElement) => {
        const { width, height } = canvas;
        const pixels = canvas.getContext("2d")?.getImageData(0, 0, width, height).data ?? [];
        const isCurve = (at: number) =>
          (pixels[at] ?? 0) > 180 && (pixels[at + 2] ?? 0) < 40 && (pixels[at + 3] ?? 0) > 150;
        const tops = Array.from(
          { length: width },
          (_, x) => [...Array(height).keys()].find((y) => isCurve((y * width + x) * 4)) ?? -1,
        );
        return [...new Set(tops.filter((top, x) => top >= 0 && tops[x + 3] === top))];
      });
  await expect.poll(levels).toHaveLength(11);
  expect(await levels()).toEqual((await levels()).sort((a, b) => b - a));
  await expect(chart(page, "Outstanding count").locator(".value")).toHaveText("10");
});

async function expectSameLifetimes(page: Page, sandbox: Sandbox, file: string, exact: boolean) {
  await page.goto(`${sandbox.page("report", file)}#view=timeline`);
  await drag(page, "Outstanding size", 0.31, 0.67);
  await expect(page).toHaveURL(/range=/);
  await page.reload();
  const flags = (await page.getByText("unbury report FILE --from").innerText()).split(" ").slice(3);
  type Range = {
    from: number;
    exact: boolean;
    lifetimes: Record<string, { bytes: number; blocks: number } | undefined>;
  };
  const { range } = JSON.parse(sandbox.run(UNBURY, "report", file, "--format=json", ...flags)) as { range: Range };
  const shown = await page
    .locator(".types data")
    .evaluateAll((all: HTMLDataElement[]) => all.map(({ value }) => Number(value)));
  expect(shown).toEqual(
    ["AIFO", "AOFO", "AOFI", "AIFI"].flatMap((type) => [range.lifetimes[type]?.bytes, range.lifetimes[type]?.blocks]),
  );
  expect([range.exact, range.from > 0, shown.includes(0)]).toEqual([exact, true, false]);
}

test("a dragged range of events has the command line's lifetimes", async ({ page, sandbox }) => {
  await expectSameLifetimes(page, sandbox, sandbox.write("trace.csv", trace("Leak")), true);
});

test("a dragged range of ticks has the command line's lifetimes", async ({ page, sandbox }) => {
  sandbox.record("test-programs/page/busy.c");
  await expectSameLifetimes(page, sandbox, "recording", false);
  await expect(page.getByText("in whole ticks")).toBeVisible();
});

test("a process holds nothing after its end", async ({ page, sandbox }) => {
  sandbox.record("test-programs/figures/one_at_a_time.c");
  const address = `${sandbox.page("report", "recording")}#view=timeline`;
  await page.goto(address);
  await expect(chart(page, "Outstanding size").locator(".value").first()).toHaveText("0 B");
  await expect(page.getByText("with what it held at exit")).toBeVisible();
  await drag(page, "Outstanding size", 0.3, 0.7);
  const bytes = (place: number) => page.locator(".types data").nth(place).getAttribute("value").then(Number);
  // One worker at most is alive at the end of the range, and those before it have come and gone.
  await expect.poll(() => bytes(6)).toBeGreaterThanOrEqual(1 << 20);
  expect((await bytes(0)) + (await bytes(2))).toBeLessThanOrEqual(2 << 20);
});

test("a heap toggles", async ({ page, sandbox }) => {
  await page.goto(`${sandbox.page("report", sandbox.write("trace.csv", trace("Leak")))}#view=timeline`);
  const values = chart(page, "Outstanding size").locator(".value");
  await expect(values).toHaveText(["800 KiB", "512 B"]);
  await page.getByRole("group", { name: "Legend" }).getByRole("button").first().click();
  await expect(values).toHaveText(["512 B"]);
  await page.reload();
  await expect(values).toHaveText(["512 B"]);
});

test("the table regroups, expands, sorts and searches", async ({ page, sandbox }) => {
  await page.goto(`${sandbox.page("report", sandbox.write("trace.csv", trace("Leak")))}#view=table&by=type%0Astack`);
  await expect(rows(page)).toHaveText([/All/, /AIFO/, /Leak/, /Cache/]);
  await button(page, "Sort by name").click();
  await expect(rows(page)).toHaveText([/All/, /AIFO/, /Cache/, /Leak/]);
  await button(page, "Module").dragTo(button(page, "Type"));
  await expect(rows(page)).toHaveText([/All/, /app.exe/, /AIFO/, /Cache/, /Leak/]);
  await button(page, "Type").click();
  await button(page, "Root").click();
  await expect(rows(page)).toHaveText([/All/, /app.exe/, /main/]);
  await button(page, "Expand the hot path").click();
  await expect(rows(page)).toHaveText([/All/, /app.exe/, /main/, /Serve/, /Cache/, /Leak/]);
  await page.getByRole("searchbox").fill("cache");
  await expect(page.getByRole("row").first()).toContainText("512 B");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowLeft"]) await page.getByRole("treegrid").press(key);
  await expect(rows(page)).toHaveText([/All/, /app.exe/, /main/]);
});

test("the flame graph zooms, and compares two ranges", async ({ page, sandbox }) => {
  await page.goto(
    `${sandbox.page("report", sandbox.write("trace.csv", trace("Leak")))}#view=flame&range=50000000%0A1050000000`,
  );
  const frames = page.getByRole("group", { name: "Flame graph" }).getByRole("button");
  await expect(frames).toHaveText([/All/, /main/, /Serve/, /Leak 44 KiB/, /Cache 512 B/]);
  await frames.last().click();
  await expect(frames).toHaveText([/All/, /main/, /Serve/, /Cache/]);
  await button(page, "Difference").click();
  await expect(frames.nth(3)).toHaveText("Leak +40 KiB");
  await button(page, "Make this range the baseline").click();
  await page.getByLabel("to", { exact: false }).and(page.getByRole("spinbutton")).fill("3.05");
  await page.keyboard.press("Enter");
  await expect(frames.nth(3)).toHaveText("Leak +80 KiB");
});

test("names stay text in every view and in the CSV", async ({ page, sandbox }) => {
  const markup = "</script><img src=x onerror=alert(1)>";
  sandbox.build("test-programs/page/ten_steps.c");
  sandbox.run(UNBURY, "run", "-o", "recording", "./program", markup);
  await page.goto(sandbox.page("report", "recording"));
  await expect(page.locator(".command")).toHaveText(`./program ${markup}`);

  // A function's short name drops what is between brackets, so this one closes none.
  const name = "</script <img src=x onerror=alert`1` <!--";
  const address = sandbox.page("report", sandbox.write("trace.csv", trace(`=${name}`)));
  for (const view of ["findings", "timeline&split=finding", "flame", "table"]) {
    await page.goto(`${address}#view=${view}`);
    await page.reload();
    await expect(page.locator("main")).toContainText(name);
    await expect(page.locator("img")).toHaveCount(0);
  }
  const [saved] = await Promise.all([page.waitForEvent("download"), button(page, "Export CSV").click()]);
  expect(readFileSync(await saved.path(), "utf8")).toMatch(/,"'=<\/script .*Serve.*main.*",200,819200\r\n/);
});

test("a perfmon log and a UMDH comparison have their views", async ({ page, sandbox }) => {
  const samples = Array.from(
    { length: 50 },
    (_, minute) => `"01/20/2024 10:${minute + 10}:00.000","${(100 + 10 * minute) << 20}"\n`,
  );
  const log = `"(PDH-CSV 4.0) (UTC)(0)","\\\\HOST\\Process(app)\\Private Bytes"\n${samples.join("")}`;
  await page.goto(sandbox.page("report", sandbox.write("log.csv", log)));
  await expect(chart(page, "Private bytes").locator(".value")).toHaveText("590 MiB");
  await page.keyboard.press("3");
  await expect(page.getByRole("row").last()).toContainText("+490 MiB");

  const comparison =
    "+ 1024000 ( 2048000 - 1024000) 2000 allocs\tBackTrace1\n+ 1000 ( 2000 - 1000)\tBackTrace1\tallocations\n\n\tapp!Leak+1C\n\n";
  await page.goto(
    `${sandbox.page("diff", "--base=10", sandbox.write("diff.txt", comparison))}#view=flame&flame=difference`,
  );
  await page.reload();
  await expect(button(page, "Leak +1000 KiB")).toBeVisible();
});

test("the live view follows a process, scans it, saves it and lets it go", async ({ page, sandbox }) => {
  sandbox.build("test-programs/servers/shop.cpp");
  const [shop] = await sandbox.start("./program");
  const [viewer, address] = await sandbox.start(UNBURY, "view", String(shop.pid));
  await page.goto(address);
  const card = page.locator(".card:not(.suspect)", { hasText: "take_order" });
  await expect(card).toBeVisible();
  await button(page, "Scan").click();
  await expect(card.locator(".chain")).toContainText("Order");
  const [saved] = await Promise.all([page.waitForEvent("download"), button(page, "Snapshot").click()]);
  expect(sandbox.run(UNBURY, "report", await saved.path())).toContain("take_order");
  await page.goto("about:blank");
  viewer.kill("SIGINT");
  expect(await once(viewer, "exit")).toEqual([0, null]);
  expect(() => sandbox.run(UNBURY, "report", String(shop.pid))).toThrow("is not being recorded");
  shop.stdin.end();
  expect(await once(shop, "exit")).toEqual([0, null]);
});

test("leaked descriptors have a curve of their own, and workers' leaks one card", async ({ page, sandbox }) => {
  sandbox.build("test-programs/resources/piles.c");
  sandbox.run(UNBURY, "run", "-o", "recording", "--", "./program", "socket");
  await page.goto(sandbox.page("report", "recording"));
  await expect(page.getByText("leak_socket", { exact: true })).toBeVisible();
  await expect(chart(page, "Outstanding descriptors of these stacks")).toBeVisible();
  await expect(button(page, "Its stacks")).toHaveCount(0);
  sandbox.build("test-programs/family/workers.c");
  sandbox.run(UNBURY, "run", "-o", "recording", "--", "./program", "3");
  await page.goto(sandbox.page("report", "recording"));
  await expect(page.getByText("and 2 more with the same leak")).toBeVisible();
});
