import { useMemo, useState } from "preact/hooks";
import { capital, Columns, type Key, KEYS } from "./Columns";
import { Choice, Search, type ViewProps } from "./controls";
import { saveCsv } from "./csv";
import { type Data, facets, HEALTHY, stackOf } from "./data";
import { USUALLY_LEFT_OUT } from "./Lifetimes";
import type { Entry, Slice } from "./slice";
import { Branch, framesOf, type Item, matcher } from "./tree";
import { number, size } from "./units";
import { useVirtual } from "./virtual";

type Line = Branch<Item & { entry: Entry }>;

const orders = {
  size: (a: Line, b: Line) => b.bytes - a.bytes,
  count: (a: Line, b: Line) => b.blocks - a.blocks,
  name: (a: Line, b: Line) => a.name.localeCompare(b.name),
};

function usualKeys({ processes, findings }: Data): Key[] {
  const useful = {
    finding: findings.length > 0,
    type: true,
    process: processes.length > 1,
    heap: processes.some(({ heaps }) => heaps.length > 1),
    module: false,
    stack: true,
  };
  return KEYS.filter((key) => useful[key]);
}

function exported(data: Data, root: Line): (string | number)[][] {
  const rows = root.items.map(({ entry: { type, row, blocks, bytes } }) => {
    const stack = stackOf(data, row)
      .reverse()
      .map(([name, location]) => `${name} ${location}`.trim());
    const counted = data.processes[row.process]?.counted ? blocks : "";
    return [type, ...Object.values(facets).map((facet) => facet(data, row)), stack.join(" < "), counted, bytes];
  });
  return [["type", ...Object.keys(facets), "stack", "count", "size"], ...rows];
}

export function Table({ data, state, slice }: ViewProps & { slice: Slice }) {
  const keys = state.list("by", usualKeys(data)).flatMap((name) => KEYS.filter((key) => key === name));
  const [from, query, only, without] = [
    state.choice("from", ["allocation", "root"]),
    state.text("q"),
    state.text("only"),
    state.list("without", USUALLY_LEFT_OUT),
  ];
  const [sort, isReversed] = [state.choice("sort", ["size", "count", "name"]), state.text("reverse") !== ""];
  const root: Line = useMemo(() => {
    const matches = matcher(query);
    const entries = slice.entries.filter(
      ({ type, row }) =>
        !without.includes(type) &&
        (!only || data.findings[row.finding ?? -1]?.rank === only) &&
        (!query || framesOf(data, row, from).some(matches)),
    );
    const part = ({ type, row }: Entry, key: Key) =>
      key === "stack" ? framesOf(data, row, from) : key === "type" ? type : facets[key](data, row);
    return Branch.root(
      entries.map((entry) => ({
        entry,
        bytes: entry.bytes,
        blocks: entry.blocks,
        parts: keys.map((key) => part(entry, key)),
      })),
      true,
    );
  }, [slice, keys.join(), from, query, only, without.join()]);

  // Groups are open until they are closed, and frames are closed until they are opened.
  const [[opened, setOpened], [current, setCurrent]] = [useState(new Map<string, boolean>()), useState("")];
  const isOpen = (line: Line) => opened.get(line.id) ?? (typeof line.key === "string" && line.depth < 3);
  const open = (some: Line[], value: boolean) =>
    setOpened(new Map([...opened, ...some.map((line) => [line.id, value] as const)]));
  const lines = useMemo(() => {
    const below = (line: Line): Line[] =>
      isOpen(line)
        ? line.children.toSorted(
            (a, b) =>
              Number(a.key === HEALTHY) - Number(b.key === HEALTHY) || orders[sort](a, b) * (isReversed ? -1 : 1),
          )
        : [];
    const [all, waiting]: [Line[], Line[]] = [[], [root]];
    for (let line = waiting.pop(); line; line = waiting.pop()) {
      all.push(line);
      for (const child of below(line).reverse()) waiting.push(child);
    }
    return all;
  }, [root, opened, sort, isReversed]);
  const { box, list } = useVirtual(lines.length);
  const index = Math.max(
    0,
    lines.findIndex((line) => line.id === current),
  );
  const chosen = lines[index] ?? root;
  const go = (to: number) => {
    setCurrent(lines[to]?.id ?? current);
    if (lines[to]) list.scrollToIndex(to);
  };
  const keyboard: Record<string, (() => void) | undefined> = {
    ArrowDown: () => go(index + 1),
    ArrowUp: () => go(index - 1),
    Home: () => go(0),
    End: () => go(lines.length - 1),
    ArrowRight: () => (isOpen(chosen) ? go(index + 1) : open([chosen], true)),
    ArrowLeft: () =>
      isOpen(chosen) && !chosen.isLeaf
        ? open([chosen], false)
        : go(lines.slice(0, index).findLastIndex((line) => line.depth < chosen.depth)),
    Enter: () => open(chosen.hotPath(), true),
  };
  const figures = (["count", "size"] as const).filter(
    (figure) =>
      !state.list("omit").includes(figure) && (figure === "size" || data.processes.every((process) => process.counted)),
  );
  const heading = (column: keyof typeof orders, text: string) => (
    <button
      key={column}
      class={column}
      aria-label={`Sort by ${column}`}
      onClick={() => state.set({ sort: column, reverse: sort === column && !isReversed ? "1" : null })}
    >
      {text} {sort === column && (isReversed ? "▴" : "▾")}
    </button>
  );
  return (
    <section class="panel">
      <div class="bar">
        <Columns state={state} shown={keys} />
        <span class="actions">
          <Choice
            label="Stacks from"
            value={from}
            options={{ allocation: "Allocation", root: "Root" }}
            onChange={(value) => state.set({ from: value })}
          />
        </span>
      </div>
      <div class="bar">
        <Search state={state} />
        {only && (
          <button aria-pressed onClick={() => state.set({ only: null })}>
            Only {only} ×
          </button>
        )}
        <button onClick={() => open(chosen.hotPath(), true)}>Expand the hot path</button>
        <button onClick={() => setOpened(new Map())}>Collapse</button>
        <button class="actions" onClick={() => saveCsv("stacks.csv", exported(data, root))}>
          Export CSV
        </button>
      </div>
      <div class="line head">
        {heading("name", keys.map(capital).join(" › "))}
        {figures.map((figure) => heading(figure, capital(figure)))}
      </div>
      <div
        class="tree"
        role="treegrid"
        aria-label="Stacks"
        aria-rowcount={lines.length}
        aria-activedescendant={`line${index}`}
        tabIndex={0}
        ref={box}
        onKeyDown={(event) => {
          if (event.key in keyboard) event.preventDefault();
          keyboard[event.key]?.();
        }}
      >
        <div style={{ height: `${list.getTotalSize()}px` }}>
          {list.getVirtualItems().map(({ index: place, start }) => {
            const line = lines[place] ?? root;
            const { key, isLeaf } = line;
            const leak = line.items.every(({ entry }) => entry.row.finding !== null) && line.items.length > 0;
            const toggle = () => {
              setCurrent(line.id);
              open([line], !isOpen(line));
            };
            return (
              <div
                key={line.id}
                id={`line${place}`}
                class="line"
                role="row"
                aria-level={line.depth + 1}
                aria-expanded={isLeaf ? undefined : isOpen(line)}
                aria-selected={line === chosen}
                style={{ top: `${start}px` }}
                onClick={toggle}
              >
                <span
                  role="gridcell"
                  class={typeof key === "string" ? "name group" : "name"}
                  style={{ paddingLeft: `min(${line.depth * 12}px, 45%)` }}
                  title={line.name}
                >
                  <span class="twist" aria-hidden>
                    {isLeaf ? "" : isOpen(line) ? "▾" : "▸"}
                  </span>
                  {line.name} {typeof key !== "string" && <span class="where">{key[1]}</span>}
                </span>
                {figures.includes("count") && (
                  <span role="gridcell" class="count">
                    {number(line.blocks)}
                  </span>
                )}
                {figures.includes("size") && (
                  <span
                    role="gridcell"
                    class={leak ? "size leak" : "size"}
                    title={`${number(line.bytes)} bytes`}
                    style={{ "--share": `${(100 * line.bytes) / (root.bytes || 1)}%` }}
                  >
                    {size(line.bytes)}
                  </span>
                )}
              </div>
            );
          })}
        </div>
      </div>
    </section>
  );
}
