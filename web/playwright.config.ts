import { defineConfig } from "@playwright/test";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const onPath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "google-chrome"].map((name) => join(folder, name)));

export default defineConfig({
  testDir: "tests",
  // Only against a hang.
  timeout: 120_000,
  expect: { timeout: 40_000 },
  workers: 1,
  reporter: "list",
  use: {
    viewport: { width: 1280, height: 720 },
    launchOptions: { executablePath: process.env.CHROMIUM ?? onPath.find(existsSync) },
  },
});
