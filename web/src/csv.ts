import { download } from "./controls";

/** A spreadsheet would run a cell that begins as a formula does. */
const cell = (value: string | number) =>
  typeof value === "number" ? value : `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;

export function saveCsv(name: string, rows: (string | number)[][]): void {
  download(name, new Blob([rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("")], { type: "text/csv" }));
}
