// What crates/report/src/html writes. Times are nanoseconds from the recording's start.

export type Range = readonly [from: number, to: number];
export type Place = readonly [name: string, location: string, module: string, runtime: boolean];

export interface Finding {
  id: string;
  rank: string;
  suspect: boolean;
  /** A suspect that may cost far more than any finding, and so comes first. */
  pressing: boolean;
  minor: boolean;
  lost: boolean;
  process: number;
  counter: string | null;
  /** For mappings, threads and handles, which have no rows: how much was outstanding. */
  resource: { title: string; isSize: boolean; times: number[]; values: number[] } | null;
  title: string;
  rate: string | null;
  why: string;
  facts: [label: string, text: string][];
  heldBy: string[];
  stack: Place[];
  complete: boolean;
  blamed: number;
  source: [line: number, text: string] | null;
  suppression: string | null;
  text: string;
}

export interface Process {
  name: string;
  command: string;
  heaps: string[];
  start: number;
  /** When each step ended. A step is one event if `exact`, one log if `census`, and otherwise a tick. */
  ends: number[];
  /** From when it holds nothing, if it ended before the recording did. */
  gone: number | null;
  exact: boolean;
  census: boolean;
  /** Whether it has only the stacks that changed. */
  partial: boolean;
  /** Whether its numbers of blocks are known. */
  counted: boolean;
}

/** One stack on one heap, or the sum of `summed` that were too small to list. */
export interface Row {
  process: number;
  heap: number;
  node: number | null;
  caller: number | null;
  summed: number;
  finding: number | null;
  leaked: number;
  flows: number[];
}

export interface Counter {
  process: number;
  name: string;
  isSize: boolean;
  trend: string;
  first: number;
  last: number;
  peak: number;
  times: number[];
  values: number[];
}

export interface Data {
  headline: string;
  verdict: "leaks" | "clean" | "inconclusive";
  findings: Finding[];
  unlisted: number;
  /** What a suppression, a baseline or a threshold took out, as the text report has it. */
  excused: string;
  notes: { message: string; severe: boolean }[];
  redacted: boolean;
  counters: Counter[];
  duration: number;
  range: Range | null;
  kinds: [name: string, meaning: string][];
  live: "no" | "running" | "ended";
  processes: Process[];
  places: Place[];
  nodes: [place: number, caller: number][];
  rows: Row[];
}

/** The item at an index that the data itself gave. */
export function at<T>(list: ArrayLike<T>, index: number): T {
  const item = list[index];
  if (item === undefined) throw new RangeError(`no item ${index}`);
  return item;
}

type Visit = (
  born: number,
  step: number,
  bytes: number,
  blocks: number,
  freedBytes: number,
  freedBlocks: number,
) => void;

export function eachFlow({ flows }: Row, visit: Visit): void {
  for (let i = 0; i < flows.length; i += 6) {
    const born = flows[i] ?? 0;
    visit(born, born + (flows[i + 1] ?? 0), flows[i + 2] ?? 0, flows[i + 3] ?? 0, flows[i + 4] ?? 0, flows[i + 5] ?? 0);
  }
}

export const isCensus = (data: Data) => data.processes.some((process) => process.census);

/** All of the time, or from the first log to the last. */
export function whole(data: Data): Range {
  const ends = data.processes.map((process) => process.ends.at(-1) ?? 0);
  const end = Math.max(1, ...ends);
  return isCensus(data) ? [end > 1e9 ? 1e9 : 0, end] : [0, Math.max(end, data.duration)];
}

/** A row's frames, outermost first. */
export function stackOf(data: Data, row: Row): Place[] {
  if (row.node === null)
    return [[row.summed ? "other" : "an unknown stack", row.summed ? "small stacks, summed" : "", "", false]];
  const places = [];
  for (let node = row.node; node >= 0; node = at(data.nodes, node)[1])
    places.push(at(data.places, at(data.nodes, node)[0]));
  return places.reverse();
}

const findingName = ({ rank, stack, blamed, title }: Finding) => `${rank} ${stack[blamed]?.[0] ?? title}`;

/** The rows of no finding. */
export const HEALTHY = "not a leak";

/** The ways to split rows. */
export const facets = {
  heap: (data: Data, row: Row) => at(data.processes, row.process).heaps[row.heap] || "heap",
  process: (data: Data, row: Row) => at(data.processes, row.process).name,
  module: (data: Data, row: Row) =>
    row.caller === null ? (row.summed ? "other" : "runtime") : at(data.places, row.caller)[2] || "no module",
  finding: (data: Data, row: Row) => (row.finding === null ? HEALTHY : findingName(at(data.findings, row.finding))),
};
