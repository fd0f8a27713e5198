import { useMemo } from "preact/hooks";
import { Choice, Search, type ViewProps } from "./controls";
import type { Range } from "./data";
import { slice as sliceOf, type Slice } from "./slice";
import { Branch, framesOf, type Item, matcher } from "./tree";
import { signed, size, time } from "./units";

/** A frame with a smaller share of the width is not drawn. */
const THINNEST = 0.002;
const MEANINGS = {
  live: "Bytes that are live at the end of the range.",
  leaked: "The bytes of the findings and suspects, whatever the range.",
  grown: "What each stack gained in the range.",
  difference: "Live bytes at the end of the range, against those at its start.",
};

type Frame = Branch<Item & { change: number; leaked: number }>;

function colour(frame: Frame, isDifference: boolean): string {
  const share = frame.items.reduce((sum, item) => sum + (isDifference ? item.change : item.leaked), 0) / frame.bytes;
  if (share === 0) return "var(--flame)";
  return `color-mix(in srgb, var(${share > 0 ? "--more" : "--less"}) ${Math.round(20 + 80 * Math.min(1, Math.abs(share)))}%, var(--flame))`;
}

export function Flame({ data, state, slice, range }: ViewProps & { slice: Slice; range: Range }) {
  const [measure, query, baseline] = [
    state.choice("flame", ["live", "leaked", "grown", "difference"]),
    state.text("q"),
    state.range("baseline"),
  ];
  const isDifference = measure === "difference";
  const root: Frame = useMemo(() => {
    const other = isDifference && baseline ? sliceOf(data, baseline, false).rows : null;
    const items = slice.rows.map(({ row, before, after, survived }, index) => {
      const [old, now] = other ? [other[index]?.survived ?? 0, survived] : [before, after];
      const bytes = { live: after, leaked: row.leaked, grown: after - before, difference: Math.max(old, now) }[measure];
      return {
        bytes,
        blocks: 0,
        change: now - old,
        leaked: row.finding === null ? 0 : bytes,
        parts: [framesOf(data, row, "root")],
      };
    });
    return Branch.root(
      items.filter((item) => item.bytes > 0),
      false,
    );
  }, [slice, measure, baseline?.join()]);

  const path = [root];
  for (const name of state.list("focus")) {
    const next = path.at(-1)?.children.find((child) => child.id.endsWith(`\n${name}`));
    if (!next) break;
    path.push(next);
  }
  const focus = path.pop() ?? root;
  const boxes = path.map((frame) => ({ frame, left: 0, width: 1 }));
  const place = (frame: Frame, left: number) => {
    boxes.push({ frame, left, width: frame.bytes / focus.bytes });
    for (const child of frame.children.filter(({ bytes }) => bytes / focus.bytes >= THINNEST)) {
      place(child, left);
      left += child.bytes / focus.bytes;
    }
  };
  if (root.bytes) place(focus, 0);
  const matches = matcher(query);
  const between = ([from, to]: Range) => `${time(from, to, to - from)} to ${time(to, to, to - from)}`;
  return (
    <section class="panel">
      <div class="bar">
        <Choice
          label="Bytes"
          value={measure}
          options={{ live: "Live", leaked: "Leaked", grown: "Grown", difference: "Difference" }}
          onChange={(value) => state.set({ flame: value, focus: null })}
        />
        {isDifference && (
          <button onClick={() => state.set({ baseline: baseline ? null : range })}>
            {baseline ? "Clear the baseline" : "Make this range the baseline"}
          </button>
        )}
        <span class="actions">
          <Search state={state} />
        </span>
      </div>
      <p class="bar dim">
        {isDifference && baseline
          ? `What was allocated in the range and outlived it, against the same from ${between(baseline)}.`
          : MEANINGS[measure]}
        <span class="value">
          <i style={{ background: "var(--more)" }} />
          {isDifference ? "more" : "from findings"}
        </span>
        {isDifference && (
          <span class="value">
            <i style={{ background: "var(--less)" }} />
            less
          </span>
        )}
      </p>
      {!root.bytes && <p>There are no such bytes.</p>}
      <div
        class="flame"
        role="group"
        aria-label="Flame graph"
        style={{ height: `${boxes.reduce((most, { frame }) => Math.max(most, frame.depth + 1), 0) * 22}px` }}
      >
        {boxes.map(({ frame, left, width }) => {
          const figure = isDifference
            ? signed(
                frame.items.reduce((sum, item) => sum + item.change, 0),
                size,
              )
            : size(frame.bytes);
          const isFaint = query && (typeof frame.key === "string" || !matches(frame.key));
          return (
            <button
              key={frame.id}
              class={isFaint ? "faint" : ""}
              title={`${frame.name}\n${figure}`}
              style={{
                left: `${left * 100}%`,
                width: `${width * 100}%`,
                top: `${frame.depth * 22}px`,
                background: colour(frame, isDifference),
              }}
              onClick={() => state.set({ focus: frame.id.slice(1) })}
            >
              {frame.name} <small>{figure}</small>
            </button>
          );
        })}
      </div>
    </section>
  );
}
