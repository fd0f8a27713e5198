import type { ViewProps } from "./controls";
import { isCensus, type Range } from "./data";
import { type Slice, sum, typesOf } from "./slice";
import { count, flag, number, size, time, timeUnit } from "./units";

/** Churn is most of all that is allocated, and would bury the rest of the table. */
export const USUALLY_LEFT_OUT = ["AIFI"];

export function Lifetimes({
  data,
  state,
  range,
  slice,
  filters,
}: ViewProps & { range: Range; slice: Slice; filters: boolean }) {
  const [census, { used }] = [isCensus(data), slice];
  const [unit, name] = census ? [1e9, ""] : timeUnit(range[1]);
  const input = (label: string, end: 0 | 1) => (
    <label>
      {label} {census && "log "}
      <input
        type="number"
        min={0}
        step="any"
        value={+(range[end] / unit).toFixed(6)}
        onChange={(event) =>
          state.set({ range: range.with(end, Math.round(event.currentTarget.valueAsNumber * unit)) })
        }
      />{" "}
      {name}
    </label>
  );
  const write = (moment: number) => (census ? `log ${moment / 1e9}` : time(moment, used[1], (used[1] - used[0]) / 10));
  const isExact = data.processes.every((process) => process.exact || !process.ends.length);
  const rounding =
    used[0] === range[0] && used[1] === range[1]
      ? ""
      : `Counted from ${write(used[0])} to ${write(used[1])}${census ? "" : ", in whole ticks"}.`;
  const hasExits = !(state.range("range") ?? data.range) && data.processes.some((process) => process.gone !== null);
  return (
    <section aria-label="Lifetimes">
      <div class="bar">
        {input("From", 0)}
        {input("to", 1)}
        {state.range("range") && <button onClick={() => state.set({ range: null })}>Clear</button>}
        <span class="dim">{isExact ? "Exact: every event is known." : rounding}</span>
        {hasExits && (
          <span class="dim">Until you choose a range, an ended process counts with what it held at exit.</span>
        )}
        {!census && !hasExits && (
          <code class="actions dim hint">
            unbury report FILE --from {flag(range[0])} --to {flag(range[1])} --all
          </code>
        )}
      </div>
      <div class="types">
        {typesOf(data).map(([type, meaning]) => {
          const { bytes, blocks } = sum(slice.entries.filter((entry) => entry.type === type));
          const content = (
            <>
              <span>
                <b>{type}</b> <span class="dim">{meaning}</span>
              </span>
              <span>
                <data class="figure" value={bytes} title={`${number(bytes)} bytes`}>
                  {size(bytes)}
                </data>
                {data.processes.every((process) => process.counted) && (
                  <data value={blocks}> in {count(blocks, "block")}</data>
                )}
              </span>
            </>
          );
          const isOn = !state.list("without", USUALLY_LEFT_OUT).includes(type);
          return filters ? (
            <button
              key={type}
              aria-pressed={isOn}
              title={`${isOn ? "Leave out of" : "Show in"} the table`}
              onClick={() => state.toggle("without", type, USUALLY_LEFT_OUT)}
            >
              {content}
            </button>
          ) : (
            <div key={type}>{content}</div>
          );
        })}
      </div>
    </section>
  );
}
