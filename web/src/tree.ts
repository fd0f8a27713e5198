// Groups amounts by a path of keys. A branch finds its children when it is first asked for them.

import { type Data, type Place, type Row, stackOf } from "./data";
import type { Amount } from "./slice";

export interface Item extends Amount {
  /** A key, or frames that are one key each. */
  parts: (string | Place[])[];
}

function keyAt({ parts }: Item, depth: number): string | Place | undefined {
  for (const part of parts) {
    if (typeof part === "string") {
      if (depth-- === 0) return part;
    } else if (depth < part.length) return part[depth];
    else depth -= part.length;
  }
  return undefined;
}

export class Branch<T extends Item> {
  readonly items: T[] = [];
  bytes = 0;
  blocks = 0;
  private known?: Branch<T>[];

  constructor(
    readonly key: string | Place,
    readonly id: string,
    readonly depth: number,
    /** Whether the lines of one function are different frames. */
    private readonly byLine: boolean,
  ) {}

  static root<T extends Item>(items: T[], byLine: boolean): Branch<T> {
    const root = new Branch<T>("All", "", 0, byLine);
    for (const item of items) root.add(item);
    return root;
  }

  private add(item: T): void {
    this.items.push(item);
    this.bytes += item.bytes;
    this.blocks += item.blocks;
  }

  get name(): string {
    return typeof this.key === "string" ? this.key : this.key[0];
  }

  get isLeaf(): boolean {
    return this.items.every((item) => keyAt(item, this.depth) === undefined);
  }

  /** The largest first. */
  get children(): Branch<T>[] {
    if (this.known) return this.known;
    const children = new Map<string, Branch<T>>();
    for (const item of this.items) {
      const key = keyAt(item, this.depth);
      if (key === undefined) continue;
      const name = typeof key === "string" ? key : `${key[0]}\t${key[this.byLine ? 1 : 2]}`;
      let child = children.get(name);
      if (!child) children.set(name, (child = new Branch(key, `${this.id}\n${name}`, this.depth + 1, this.byLine)));
      child.add(item);
    }
    return (this.known = [...children.values()].sort((a, b) => b.bytes - a.bytes));
  }

  /** This branch, and each largest child for as long as it has a fair share. */
  hotPath(): Branch<T>[] {
    const path: Branch<T>[] = [this];
    for (let next = this.children[0]; next && next.bytes * 5 >= (path.at(-1)?.bytes ?? 0); next = next.children[0])
      path.push(next);
    return path;
  }
}

const stacks = new WeakMap<Row, Record<"root" | "allocation", Place[]>>();

/** A row's frames from either end, without the runtime's unless there are no others. */
export function framesOf(data: Data, row: Row, from: "root" | "allocation"): Place[] {
  let frames = stacks.get(row);
  if (!frames) {
    const all = stackOf(data, row);
    const root = row.caller === null ? all : all.filter((place) => !place[3]);
    stacks.set(row, (frames = { root, allocation: root.toReversed() }));
  }
  return frames[from];
}

export function matcher(query: string): (place: Place) => boolean {
  const [wanted, known] = [query.toLowerCase(), new Map<Place, boolean>()];
  return (place) => {
    if (!known.has(place)) known.set(place, place.slice(0, 3).join(" ").toLowerCase().includes(wanted));
    return known.get(place) === true;
  };
}
