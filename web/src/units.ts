// Numbers as the text report writes them.

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
export const number = (value: number) => grouped.format(value);
export const count = (value: number, noun: string) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function size(bytes: number): string {
  let [value, unit] = [Math.abs(bytes), 0];
  if (value < 1024) return `${number(bytes)} B`;
  for (; value >= 1023.5 && unit < 6; unit++) value /= 1024;
  return `${bytes < 0 ? "-" : ""}${value.toFixed(value < 9.95 ? 1 : 0)} ${" KMGTPE".charAt(unit)}iB`;
}

export const signed = (value: number, write: (value: number) => string) => (value > 0 ? "+" : "") + write(value);

/** The unit in which to write times up to `longest` nanoseconds. */
export function timeUnit(longest: number): [nanoseconds: number, name: string] {
  if (longest < 1e9) return [1e6, "ms"];
  if (longest < 300e9) return [1e9, "s"];
  return longest < 3 * 3600e9 ? [60e9, "min"] : [3600e9, "h"];
}

/** A time, with enough digits to tell apart the ends of a range that is `width` long. */
export function time(nanoseconds: number, longest: number, width = longest): string {
  const [unit, name] = timeUnit(longest);
  const digits = Math.min(9, Math.max(0, 2 - Math.floor(Math.log10(Math.max(1, width) / unit))));
  return `${+(nanoseconds / unit).toFixed(digits)} ${name}`;
}

/** A time as `--from` and `--to` take it. */
export const flag = (nanoseconds: number) => `${(nanoseconds / 1e9).toFixed(9).replace(/\.?0+$/, "")}s`;

/** Shortens the ends of a dragged range to the digits that a hand can mean. */
export function rounded(from: number, to: number): [number, number] {
  const step = 10 ** Math.max(0, Math.floor(Math.log10(Math.max(1, to - from))) - 2);
  return [Math.max(0, Math.round(from / step) * step), Math.round(to / step) * step];
}
