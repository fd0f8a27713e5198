// Adds up the flows of a range.

import { at, type Data, eachFlow, isCensus, type Process, type Range, type Row } from "./data";

export interface Amount {
  bytes: number;
  blocks: number;
}

/** The blocks of one row that are of one type in a range. */
export interface Entry extends Amount {
  row: Row;
  type: string;
}

export interface Slice {
  /** The range, grown to the steps that were counted. */
  used: Range;
  entries: Entry[];
  /** Each row's live bytes at both ends, and those of its blocks that were born between and survive. */
  rows: { row: Row; before: number; after: number; survived: number }[];
}

/** Logs list only live blocks, so nothing is known of their lifetimes. */
const CHANGES: Data["kinds"] = [
  ["Grown", "more at the end than at the start"],
  ["Kept", "as much at both ends"],
  ["Shrunk", "less at the end than at the start"],
];
export const typesOf = (data: Data) => (isCensus(data) ? CHANGES : data.kinds);

const startOf = (process: Process, step: number) =>
  process.exact ? at(process.ends, step) : (process.ends[step - 1] ?? process.start);

/** The first step that a range touches, and the one after the last. */
function steps(process: Process, [from, to]: Range): Range {
  let first = 0;
  const { ends } = process;
  while (first < ends.length && startOf(process, first) < from && at(ends, first) <= from) first++;
  let end = first;
  while (end < ends.length && (startOf(process, end) < to || at(ends, end) <= to)) end++;
  return [first, end];
}

const none = (): Amount => ({ bytes: 0, blocks: 0 });
const minus = (a: Amount, b: Amount): Amount => ({
  bytes: Math.max(0, a.bytes - b.bytes),
  blocks: Math.max(0, a.blocks - b.blocks),
});
const plus = (a: Amount, b: Amount): Amount => ({ bytes: a.bytes + b.bytes, blocks: a.blocks + b.blocks });
export const sum = (amounts: Amount[]) => amounts.reduce(plus, none());

/** With `keepsExits`, an ended process counts with what it held at its exit. Otherwise its end frees that. */
export function slice(data: Data, range: Range, keepsExits: boolean): Slice {
  const result: Slice = { used: range, entries: [], rows: [] };
  const bounds = data.processes.map((process) => {
    const [first, end] = steps(process, range);
    if (!process.exact && first < end) {
      result.used = [
        Math.min(result.used[0], startOf(process, first)),
        Math.max(result.used[1], at(process.ends, end - 1)),
      ];
    }
    return [first, end] as const;
  });
  const census = isCensus(data);
  for (const row of data.rows) {
    const [first, end] = at(bounds, row.process);
    const exit = keepsExits ? Infinity : (at(data.processes, row.process).gone ?? Infinity);
    const [older, newer, gone, olderFreed, newerFreed] = [none(), none(), none(), none(), none()];
    eachFlow(row, (born, step, bytes, blocks, freedBytes, freedBlocks) => {
      if (born >= end || exit <= range[0]) return;
      const allocated = born < first ? older : newer;
      allocated.bytes += bytes;
      allocated.blocks += blocks;
      if (step >= end) return;
      const freed = step < first ? gone : born < first ? olderFreed : newerFreed;
      freed.bytes += freedBytes;
      freed.blocks += freedBlocks;
    });
    const before = minus(older, gone);
    const [AOFI, AIFI] = exit <= range[1] ? [before, newer] : [olderFreed, newerFreed];
    const after = minus(plus(before, newer), plus(AOFI, AIFI));
    const AIFO = minus(newer, AIFI);
    const add = (type: string, { bytes, blocks }: Amount) => {
      if (bytes || blocks) result.entries.push({ row, type, bytes, blocks });
    };
    if (census) {
      add("Grown", minus(after, before));
      add("Kept", minus(before, minus(before, after)));
      add("Shrunk", minus(before, after));
    } else {
      add("AIFO", AIFO);
      add("AOFO", minus(before, AOFI));
      add("AOFI", AOFI);
      add("AIFI", AIFI);
    }
    result.rows.push({
      row,
      before: before.bytes,
      after: after.bytes,
      survived: census ? minus(after, before).bytes : AIFO.bytes,
    });
  }
  return result;
}
