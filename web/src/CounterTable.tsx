import type { ViewProps } from "./controls";
import { saveCsv } from "./csv";
import { counterName } from "./curves";
import { at } from "./data";
import { number, signed, size } from "./units";

const COLUMNS = ["process", "counter", "trend", "first", "last", "peak", "change"] as const;

/** The table of a source that has no stacks. */
export function CounterTable({ data, state }: ViewProps) {
  const [sort, isReversed, query] = [
    COLUMNS.find((column) => column === state.text("sort")),
    state.text("reverse") !== "",
    state.text("q"),
  ];
  const rows = data.counters
    .map((counter) => ({
      ...counter,
      process: at(data.processes, counter.process).name,
      counter: counterName(counter.name),
      change: counter.last - counter.first,
    }))
    .filter((row) => `${row.process} ${row.counter} ${row.trend}`.toLowerCase().includes(query.toLowerCase()));
  if (sort)
    rows.sort(
      ({ [sort]: a }, { [sort]: b }) =>
        (typeof a === "number" ? Number(b) - a : a.localeCompare(String(b))) * (isReversed ? -1 : 1),
    );
  return (
    <section class="panel">
      <div class="bar">
        <input
          type="search"
          aria-label="Search counters"
          placeholder="Search counters  /"
          value={query}
          onInput={(event) => state.set({ q: event.currentTarget.value })}
        />
        <button
          class="actions"
          onClick={() =>
            saveCsv("counters.csv", [[...COLUMNS], ...rows.map((row) => COLUMNS.map((column) => row[column]))])
          }
        >
          Export CSV
        </button>
      </div>
      <div class="counters">
        <table>
          <thead>
            <tr>
              {COLUMNS.map((column) => (
                <th key={column}>
                  <button
                    onClick={() => state.set({ sort: column, reverse: sort === column && !isReversed ? "1" : null })}
                  >
                    {counterName(column)} {sort === column && (isReversed ? "▴" : "▾")}
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => {
              const write = row.isSize ? size : number;
              const cells = [
                row.process,
                row.counter,
                row.trend,
                ...[row.first, row.last, row.peak].map(write),
                signed(row.change, write),
              ];
              return (
                <tr class={row.trend === "growing" ? "growing" : ""}>
                  {cells.map((cell) => (
                    <td>{cell}</td>
                  ))}
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
    </section>
  );
}
