import { useMemo, useState } from "preact/hooks";
import { Chart } from "./Chart";
import { Copy, type ViewProps } from "./controls";
import { COLOURS, counterName, outstanding, sampled } from "./curves";
import { type Data, type Finding, isCensus, type Place, whole } from "./data";
import { count } from "./units";

/** This many findings are shown at first, and this many lines of a stack. */
const [FIRST, LINES] = [5, 9];

const totals = new WeakMap<Data, ReturnType<typeof outstanding>>();

function Growth({ data, finding }: { data: Data; finding: Finding }) {
  const charts = useMemo(() => {
    const counter = data.counters.find((one) => one.process === finding.process && one.name === finding.counter);
    if (counter) {
      const title = counterName(counter.name);
      return counter.times.length
        ? [
            {
              title,
              isSize: counter.isSize,
              smooth: true,
              height: 170,
              ...sampled([counter], () => ({ name: title, colour: 0 })),
            },
          ]
        : [];
    }
    if (finding.resource) {
      const { values, ...chart } = finding.resource;
      return [{ ...chart, height: 170, curves: [{ name: chart.title, colour: 0, values }] }];
    }
    const total = totals.get(data) ?? outstanding(data, data.rows);
    totals.set(data, total);
    const own = outstanding(
      data,
      data.rows.filter((row) => row.finding === data.findings.indexOf(finding)),
    );
    const chart = (title: string, { times, bytes }: typeof own, colour: number) => ({
      title,
      isSize: true,
      height: 132,
      times,
      curves: [{ name: title, colour, values: bytes }],
    });
    const all = data.processes.some((process) => process.partial) ? "All stacks that changed" : "The whole heap";
    return [chart("From these stacks", own, 0), chart(all, total, COLOURS)];
  }, [data, finding]);
  return (
    <div class="growth">
      {charts.map((chart) => (
        <Chart key={chart.title} {...chart} window={whole(data)} census={isCensus(data)} />
      ))}
    </div>
  );
}

function Stack({ finding }: { finding: Finding }) {
  const [isWhole, setWhole] = useState(false);
  const lines: (number | { place: Place; blamed: boolean })[] = [];
  finding.stack.forEach((place, index) => {
    const [last, blamed] = [lines.at(-1), index === finding.blamed];
    if (isWhole || blamed || !place[3]) lines.push({ place, blamed });
    else if (typeof last === "number") lines[lines.length - 1] = last + 1;
    else lines.push(1);
  });
  const start = isWhole ? 0 : Math.max(0, lines.findIndex((line) => typeof line !== "number" && line.blamed) - 4);
  const end = isWhole || lines.length <= start + LINES + 1 ? lines.length : start + LINES;
  const fold = (text: string) => (
    <li class="fold">
      <button onClick={() => setWhole(!isWhole)}>{text}</button>
    </li>
  );
  return (
    <ol class="stack" aria-label="Stack, from the allocation">
      {start > 0 && fold("… inner frames")}
      {lines.slice(start, end).map((line) =>
        typeof line === "number" ? (
          fold(`… ${count(line, "runtime frame")}`)
        ) : (
          <li class={line.blamed ? "blamed" : line.place[3] ? "dim" : ""}>
            <span class="name">{line.place[0]}</span>
            <span class="where">{line.place[1]}</span>
            {line.blamed && finding.source && (
              <pre>
                <span class="dim">{finding.source[0]} │ </span>
                {finding.source[1].trim()}
              </pre>
            )}
          </li>
        ),
      )}
      {end < lines.length && fold("… more callers")}
      {isWhole && !finding.complete && <li class="dim">The rest of the stack is not known.</li>}
      {isWhole && fold("Fold")}
    </ol>
  );
}

function Card({ data, state, finding }: ViewProps & { finding: Finding }) {
  return (
    <article class={`card${finding.suspect || finding.minor ? " suspect" : ""}${finding.counter ? " counted" : ""}`}>
      <header>
        <span class="rank">{finding.rank}</span>
        <h3>{finding.title}</h3>
        {finding.rate && <span class="rate">{finding.rate}</span>}
        <span class="actions">
          <code class="dim">{finding.id}</code>
          {!finding.counter && !finding.resource && (
            <button onClick={() => state.set({ view: "table", only: finding.rank })}>Its stacks</button>
          )}
          <Copy text={finding.text} label="Copy as text" />
          {finding.suppression && <Copy text={finding.suppression} label="Copy a suppression" />}
        </span>
      </header>
      <div>
        <p>{finding.why}</p>
        {finding.stack.length > 0 && <Stack finding={finding} />}
        <dl>
          {finding.heldBy.length > 0 && (
            <>
              <dt>{finding.lost ? "Loop" : "Held by"}</dt>
              <dd>
                <ol class="chain">
                  {finding.heldBy.map((step) => (
                    <li>
                      <span>{step}</span>
                    </li>
                  ))}
                </ol>
              </dd>
            </>
          )}
          {finding.facts.map(([label, text]) => (
            <>
              <dt>{label}</dt>
              <dd>{text}</dd>
            </>
          ))}
        </dl>
      </div>
      <Growth data={data} finding={finding} />
    </article>
  );
}

function Cards({ findings, ...view }: ViewProps & { findings: Finding[] }) {
  const [shown, setShown] = useState(FIRST);
  return (
    <>
      {findings.slice(0, shown).map((finding) => (
        <Card key={finding.id} {...view} finding={finding} />
      ))}
      {findings.length > shown && (
        <button onClick={() => setShown(shown + 20)}>Show more of the other {findings.length - shown}</button>
      )}
    </>
  );
}

export function Findings(view: ViewProps) {
  const { data, state } = view;
  const pressing = data.findings.filter((finding) => finding.pressing);
  const suspects = data.findings.filter((finding) => finding.suspect && !finding.pressing);
  const leaks = data.findings.filter((finding) => !finding.suspect && !finding.minor);
  const minor = data.findings.filter((finding) => finding.minor);
  const notes = data.notes.length > 0 && (
    <section>
      <h2>Blind spots</h2>
      {data.notes.map((note) => (
        <p class={note.severe ? "note severe" : "note"}>
          {note.message.split("`").map((part, index) => (index % 2 ? <code>{part}</code> : part))}
        </p>
      ))}
    </section>
  );
  return (
    <>
      {data.verdict === "inconclusive" && notes}
      {data.verdict === "clean" && !data.findings.length && (
        <p class="card empty">
          <span>
            Nothing {data.excused ? "that counts " : ""}was found lost or piling up
            {data.live === "running" && " so far"}.
          </span>
          <button onClick={() => state.set({ view: "timeline" })}>See the timeline</button>
        </p>
      )}
      {pressing.length > 0 && <h2>Undecided, and so not counted as a leak</h2>}
      <Cards {...view} findings={pressing} />
      {pressing.length > 0 && leaks.length > 0 && <h2>Leaks</h2>}
      <Cards {...view} findings={leaks} />
      {suspects.length > 0 && <h2>Suspects, which do not count as leaks</h2>}
      <Cards {...view} findings={suspects} />
      {minor.length > 0 && (
        <details class="minor">
          <summary>{count(minor.length, "minor leak")} in installed code</summary>
          <Cards {...view} findings={minor} />
        </details>
      )}
      {data.unlisted > 0 && <p class="note">The text and JSON reports have {data.unlisted} smaller ones too.</p>}
      {data.excused && (
        <section>
          <h2>Not counted</h2>
          <pre class="note">{data.excused}</pre>
        </section>
      )}
      {data.verdict !== "inconclusive" && notes}
    </>
  );
}
