// The view and the selection, which live in the address so that a link shows the same.

import { useEffect, useState } from "preact/hooks";
import type { Range } from "./data";

export class State {
  constructor(
    private readonly values: URLSearchParams,
    private readonly save: (values: URLSearchParams, isStep: boolean) => void,
  ) {}

  text(key: string): string {
    return this.values.get(key) ?? "";
  }

  /** One of `options`, and the first if the address names none of them. */
  choice<T extends string>(key: string, options: readonly [T, ...T[]]): T {
    return options.find((option) => option === this.values.get(key)) ?? options[0];
  }

  list(key: string, usual: string[] = []): string[] {
    return this.values.get(key)?.split("\n").filter(Boolean) ?? usual;
  }

  range(key: string): Range | null {
    const [from = NaN, to = NaN] = this.list(key).map(Number);
    return from >= 0 && to > from && Number.isFinite(to) ? [from, to] : null;
  }

  set(changes: Record<string, string | readonly (string | number)[] | null>): void {
    const values = new URLSearchParams(this.values);
    for (const [key, value] of Object.entries(changes)) {
      if (value === null || value === "") values.delete(key);
      else values.set(key, typeof value === "string" ? value : value.join("\n"));
    }
    this.save(values, "view" in changes);
  }

  toggle(key: string, item: string, usual: string[] = []): void {
    const list = this.list(key, usual);
    this.set({ [key]: list.includes(item) ? list.filter((other) => other !== item) : [...list, item] });
  }
}

export function useAddress(): State {
  const [hash, setHash] = useState(location.hash.slice(1));
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash.slice(1))), []);
  return new State(new URLSearchParams(hash), (values, isStep) => {
    history[isStep ? "pushState" : "replaceState"](null, "", `#${values.toString()}`);
    setHash(values.toString());
  });
}
