// Outstanding bytes and blocks over time.

import { at, type Counter, type Data, eachFlow, HEALTHY, type Row, whole } from "./data";

export interface Curve {
  name: string;
  /** A place in the palette. */
  colour: number;
  values: ArrayLike<number | null | undefined>;
}

export interface Curves {
  times: number[];
  curves: Curve[];
}

/** Beyond this many, curves are summed as "other". */
export const COLOURS = 7;

const axes = new WeakMap<Data, { times: number[]; places: number[][] }>();
const ascending = (times: Iterable<number>) => [...new Set(times)].sort((a, b) => a - b);

/** All processes' times, and where each one's steps are among them, and then its exit. */
function axisOf(data: Data) {
  let axis = axes.get(data);
  if (!axis) {
    const moments = data.processes.map(({ ends, gone }) => (gone === null ? ends : [...ends, gone]));
    const times = ascending([...whole(data), ...moments.flat()]);
    const index = new Map(times.map((time, place) => [time, place]));
    axis = { times, places: moments.map((own) => own.map((moment) => index.get(moment) ?? 0)) };
    axes.set(data, axis);
  }
  return axis;
}

export function outstanding(data: Data, rows: Row[]) {
  const { times, places } = axisOf(data);
  const [bytes, blocks] = [new Float64Array(times.length), new Float64Array(times.length)];
  const add = (place: number, moreBytes: number, moreBlocks: number) => {
    bytes[place] = (bytes[place] ?? 0) + moreBytes;
    blocks[place] = (blocks[place] ?? 0) + moreBlocks;
  };
  for (const row of rows) {
    const place = at(places, row.process);
    const exit = place[at(data.processes, row.process).ends.length];
    eachFlow(row, (born, step, allocatedBytes, allocatedBlocks, freedBytes, freedBlocks) => {
      add(place[born] ?? 0, allocatedBytes, allocatedBlocks);
      add(place[step] ?? 0, -freedBytes, -freedBlocks);
      if (exit !== undefined) add(exit, freedBytes - allocatedBytes, freedBlocks - allocatedBlocks);
    });
  }
  for (let place = 1; place < times.length; place++) add(place, at(bytes, place - 1), at(blocks, place - 1));
  return { times, bytes, blocks };
}

/** Rows by name, findings first and then the largest. */
export function split(data: Data, name: (data: Data, row: Row) => string): { bytes: Curves; blocks: Curves } {
  const groups = new Map<string, Row[]>();
  for (const row of data.rows) {
    const key = name(data, row);
    groups
      .set(key, groups.get(key) ?? [])
      .get(key)
      ?.push(row);
  }
  const rank = (rows: Row[]) =>
    rows.reduce((least, row) => Math.min(least, row.finding ?? data.findings.length), Infinity);
  const named = [...groups].sort(([, a], [, b]) => rank(a) - rank(b));
  const own = named.filter(([key]) => key !== "other").slice(0, COLOURS);
  const rest = named.filter((group) => !own.includes(group)).flatMap(([, rows]) => rows);
  if (rest.length) own.push(["other", rest]);
  const sums = own.map(([key, rows], colour) => ({
    name: key,
    colour: key === "other" || key === HEALTHY ? COLOURS : colour,
    ...outstanding(data, rows),
  }));
  const of = (measure: "bytes" | "blocks") => ({
    times: axisOf(data).times,
    curves: sums.map((one) => ({ name: one.name, colour: one.colour, values: one[measure] })),
  });
  return { bytes: of("bytes"), blocks: of("blocks") };
}

/** Counters on one axis. */
export function sampled(counters: Counter[], name: (counter: Counter) => Omit<Curve, "values">): Curves {
  const times = ascending(counters.flatMap((counter) => counter.times));
  const curves = counters.map((counter) => {
    const values = new Map(counter.times.map((time, place) => [time, counter.values[place]]));
    return { ...name(counter), values: times.map((time) => values.get(time)) };
  });
  return { times, curves };
}

export const counterName = (name: string) => name.charAt(0).toUpperCase() + name.slice(1).replace("_", " ");
