// Writes page.js and page.css into the folder that the argument names.
import { build } from "esbuild";
import { readFileSync } from "node:fs";

const libraries = ["preact", "uplot", "@tanstack/virtual-core"];
const licences = libraries.map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);

await build({
  entryPoints: { page: "src/main.tsx" },
  outdir: process.argv[2],
  bundle: true,
  minify: true,
  target: "es2022",
  define: { LICENCES: JSON.stringify(licences.join("\n\n")), "process.env.NODE_ENV": '"production"' },
});
