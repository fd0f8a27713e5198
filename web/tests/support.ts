import { test as base, expect, type Page } from "@playwright/test";
import { type ChildProcessWithoutNullStreams as Child, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const ROOT = resolve(import.meta.dirname, "../..");
export const UNBURY = process.env.UNBURY ?? join(ROOT, "target/debug/unbury");

/** A folder in which commands run. */
export class Sandbox {
  readonly folder = mkdtempSync(join(tmpdir(), "unbury-page-"));
  readonly children: Child[] = [];
  // A test must not reach the symbol servers or the cache of whoever runs it.
  private readonly options = {
    cwd: this.folder,
    env: {
      ...process.env,
      DEBUGINFOD_URLS: "",
      _NT_SYMBOL_PATH: "",
      _NT_ALT_SYMBOL_PATH: "",
      UNBURY_SYMBOL_CACHE: "off",
    },
  };

  run(program: string, ...words: string[]): string {
    return execFileSync(program, words, { ...this.options, encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 });
  }

  build(source: string): void {
    this.run(source.endsWith(".c") ? "gcc" : "g++", "-O2", "-g", "-pthread", join(ROOT, source), "-o", "program");
  }

  record(source: string): void {
    this.build(source);
    this.run(UNBURY, "run", "-o", "recording", "--", "./program");
  }

  write(name: string, text: string): string {
    writeFileSync(join(this.folder, name), text);
    return name;
  }

  /** The address of the page that a command writes. */
  page(...words: string[]): string {
    this.run(UNBURY, ...words, "-o", "page.html");
    return pathToFileURL(join(this.folder, "page.html")).href;
  }

  /** Starts a program, and waits for its first line. */
  async start(program: string, ...words: string[]): Promise<[Child, string]> {
    const child = spawn(program, words, this.options);
    this.children.push(child);
    const [line] = (await once(child.stdout, "data")) as [Buffer];
    return [child, line.toString().trim()];
  }
}

/** Every test also fails on a console error, a dialog or an outside request. */
export const test = base.extend<{ sandbox: Sandbox }>({
  sandbox: async ({ page }, use) => {
    const [sandbox, troubles] = [new Sandbox(), [] as string[]];
    page.on("console", (message) => message.type() === "error" && troubles.push(message.text()));
    page.on("pageerror", (error) => troubles.push(error.message));
    page.on("dialog", (dialog) => troubles.push(dialog.message()));
    page.on(
      "request",
      (request) =>
        /^(file:.*page\.html|data:|blob:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || troubles.push(request.url()),
    );
    await use(sandbox);
    for (const child of sandbox.children) child.kill();
    rmSync(sandbox.folder, { recursive: true, force: true, maxRetries: 3 });
    expect(troubles).toEqual([]);
  },
});

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const chart = (page: Page, name: string) => page.getByRole("figure", { name });

/** Drags over a chart, between two shares of its width. */
export async function drag(page: Page, name: string, from: number, to: number): Promise<void> {
  const box = await chart(page, name).locator(".u-over").boundingBox();
  if (!box) throw new Error(`${name} is not visible`);
  await page.mouse.move(box.x + box.width * from, box.y + 20);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * to, box.y + 20, { steps: 4 });
  await page.mouse.up();
}

/** An xperf dump in which `name` leaks on one heap, and `Cache` replaces its block on another. */
export function trace(name: string): string {
  const lines = [
    "BeginHeader",
    "HeapAlloc, TimeStamp, Process Name ( PID), ThreadID, HeapHandle, Address, Size, Source",
    "HeapFree, TimeStamp, Process Name ( PID), ThreadID, HeapHandle, Address, Source",
    "Stack, TimeStamp, ThreadID, No., Address, Image!Function",
    "EndHeader",
  ];
  for (let round = 1; round <= 200; round++) {
    const allocate = (time: number, heap: number, address: number, size: number, inner: string) => {
      lines.push(`HeapAlloc, ${time}, app.exe (7), 8, 0x${heap}000, 0x${address}0, 0x${size.toString(16)}, MAINPATH`);
      [inner, "Serve", "main"].forEach((frame, depth) =>
        lines.push(`Stack, ${time}, 8, ${depth + 1}, 0x40${depth}${depth ? 0 : heap}00, app.exe!${frame}`),
      );
    };
    allocate(round * 100_000, 1, 1000 + round, 4096, name);
    if (round > 1) lines.push(`HeapFree, ${round * 100_000 + 10}, app.exe (7), 8, 0x2000, 0x50, MAINPATH`);
    allocate(round * 100_000 + 20, 2, 5, 512, "Cache");
  }
  return `${lines.join("\n")}\n`;
}
