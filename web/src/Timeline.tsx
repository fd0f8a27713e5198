import { useMemo } from "preact/hooks";
import { Chart } from "./Chart";
import { Choice, type ViewProps } from "./controls";
import { COLOURS, counterName, type Curve, type Curves, sampled, split } from "./curves";
import { at, facets, isCensus, type Range, whole } from "./data";

const without = (hidden: string[], { times, curves }: Curves): Curves => ({
  times,
  curves: curves.filter((curve) => !hidden.includes(curve.name)),
});

/** What all charts of a view share. */
function axis({ data, state }: ViewProps, selection: Range | null) {
  const all = whole(data);
  const window = state.range("zoom") ?? all;
  const onZoom = (factor: number, centre = (window[0] + window[1]) / 2) => {
    const from = Math.max(all[0], Math.floor(centre - (centre - window[0]) * factor));
    const to = Math.min(all[1], Math.ceil(centre + (window[1] - centre) * factor));
    state.set({ zoom: from === all[0] && to === all[1] ? null : [from, to] });
  };
  const onSelect = (range: Range) => state.set({ [data.rows.length ? "range" : "zoom"]: range });
  return { window, selection, onZoom, onSelect, census: isCensus(data) };
}

function Legend({
  state,
  curves,
  hidden,
  usual = [],
}: Pick<ViewProps, "state"> & { curves: Omit<Curve, "values">[]; hidden: string; usual?: string[] }) {
  return (
    <span class="legend" role="group" aria-label="Legend">
      {curves.map(({ name, colour }) => (
        <button
          key={name}
          aria-pressed={!state.list(hidden, usual).includes(name)}
          onClick={() => state.toggle(hidden, name, usual)}
        >
          <i style={{ background: `var(--c${colour})` }} />
          {name}
        </button>
      ))}
    </span>
  );
}

function Counters({ selection, ...view }: ViewProps & { selection: Range | null }) {
  const { data, state } = view;
  const { legend, usual, charts } = useMemo(() => {
    const drawn = data.counters.filter((counter) => counter.times.length > 1);
    const processes = [...new Set(drawn.map((counter) => counter.process))];
    const name = (process: number) => ({
      name: at(data.processes, process).name,
      colour: processes.indexOf(process) % COLOURS,
    });
    const usual = processes.slice(5).map((process) => name(process).name);
    const charts = [...new Set(drawn.map((counter) => counter.name))].map((kind) => {
      const counters = drawn.filter((counter) => counter.name === kind);
      const curves = without(
        state.list("off", usual),
        sampled(counters, (counter) => name(counter.process)),
      );
      return { title: counterName(kind), isSize: at(counters, 0).isSize, ...curves };
    });
    return { legend: processes.map(name), usual, charts };
  }, [data, state.list("off", ["usual"]).join()]);
  const undrawn = new Set(data.counters.filter((counter) => !counter.times.length).map((counter) => counter.process))
    .size;
  return (
    <>
      {legend.length > 1 && <Legend state={state} curves={legend} hidden="off" usual={usual} />}
      {charts.map((chart) => (
        <Chart key={chart.title} {...chart} {...axis(view, selection)} smooth height={data.rows.length ? 110 : 170} />
      ))}
      {undrawn > 0 && <p class="dim">The table also has the {undrawn} processes that gained less.</p>}
    </>
  );
}

/** The heap's curves. If `brief`, there is one small chart, for choosing a range. */
export function Timeline({ selection, brief, ...view }: ViewProps & { selection: Range | null; brief: boolean }) {
  const { data, state } = view;
  const by = state.choice("split", ["heap", "process", "module", "finding"]);
  const all = useMemo(() => split(data, facets[by]), [data, by]);
  const shown = useMemo(
    () => [all.bytes, all.blocks].map((curves) => without(state.list("hide"), curves)),
    [all, state.text("hide")],
  );
  const [shared, hasHeap] = [axis(view, selection), data.rows.length > 0];
  if (brief) {
    return (
      <section class="panel">
        <Chart title="Outstanding size" isSize height={84} {...all.bytes} {...shared} />
      </section>
    );
  }
  return (
    <section class="panel">
      <div class="bar">
        {hasHeap && (
          <Choice
            label="Split by"
            value={by}
            options={{ heap: "Heap", process: "Process", module: "Module", finding: "Finding" }}
            onChange={(value) => state.set({ split: value, hide: null })}
          />
        )}
        <span class="actions">
          <span class="dim hint">Drag to {hasHeap ? "select" : "zoom"}. Ctrl and the wheel zoom.</span>
          {selection && <button onClick={() => state.set({ zoom: selection })}>Zoom to range</button>}
          <button aria-label="Zoom in" onClick={() => shared.onZoom(0.5)}>
            +
          </button>
          <button aria-label="Zoom out" onClick={() => shared.onZoom(2)}>
            −
          </button>
          <button disabled={!state.range("zoom")} onClick={() => state.set({ zoom: null })}>
            Show all
          </button>
        </span>
      </div>
      {hasHeap && (
        <>
          <Legend state={state} curves={all.bytes.curves} hidden="hide" />
          <Chart title="Outstanding size" isSize height={170} {...at(shown, 0)} {...shared} />
          {data.processes.every((process) => process.counted) && (
            <Chart title="Outstanding count" isSize={false} height={170} {...at(shown, 1)} {...shared} />
          )}
        </>
      )}
      <Counters {...view} selection={selection} />
    </section>
  );
}
