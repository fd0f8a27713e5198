import "uplot/dist/uPlot.min.css";
import "./page.css";
import { render } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { ViewProps } from "./controls";
import { CounterTable } from "./CounterTable";
import { type Data, whole } from "./data";
import { Findings } from "./Findings";
import { Flame } from "./Flame";
import { Lifetimes } from "./Lifetimes";
import { Live } from "./Live";
import { slice } from "./slice";
import { useAddress } from "./state";
import { Table } from "./Table";
import { Timeline } from "./Timeline";
import { count } from "./units";

declare const LICENCES: string;

const VIEWS = { findings: "Findings", timeline: "Timeline", table: "Table", flame: "Flame graph" };
const darkness = matchMedia("(prefers-color-scheme: dark)");

function Explorer({ name, ...view }: ViewProps & { name: string }) {
  const { data, state } = view;
  const chosen = state.range("range") ?? data.range;
  const range = chosen ?? whole(data);
  const sliced = useMemo(() => slice(data, range, !chosen), [data, !chosen, ...range]);
  if (!data.rows.length)
    return name === "table" ? <CounterTable {...view} /> : <Timeline {...view} selection={null} brief={false} />;
  return (
    <>
      <Lifetimes {...view} range={range} slice={sliced} filters={name === "table"} />
      <Timeline key={name === "timeline"} {...view} selection={chosen && sliced.used} brief={name !== "timeline"} />
      {name === "table" && <Table {...view} slice={sliced} />}
      {name === "flame" && <Flame {...view} slice={sliced} range={range} />}
    </>
  );
}

function Footer({ data }: { data: Data }) {
  const summed = data.rows.reduce((sum, row) => sum + row.summed, 0);
  return (
    <footer class="dim">
      {summed > 0 && (
        <p>
          To keep this page small, {count(summed, "smaller stack")} are summed as “other”.{" "}
          <code>unbury report --all</code> lists every one.
        </p>
      )}
      <p>
        {data.redacted
          ? "This page is redacted. It still shows the names of programs, modules, functions, variables, threads and source files."
          : "Before you share this page: it shows command lines, the names of functions, variables, threads and files, and blamed source lines, and its notes may name folders and hosts. --redact removes arguments, user and host names, folders and source text."}{" "}
        It has no heap contents and no environment.
      </p>
      <details>
        <summary>Licences of the libraries in this page</summary>
        <pre>{LICENCES}</pre>
      </details>
    </footer>
  );
}

function App({ first }: { first: Data }) {
  const [[data, setData], [prefersDark, setPrefersDark], state] = [
    useState(first),
    useState(darkness.matches),
    useAddress(),
  ];
  const theme = state.choice("theme", prefersDark ? ["dark", "light"] : ["light", "dark"]);
  const views = Object.entries(VIEWS).filter(([key]) => key !== "flame" || data.rows.length);
  const name = state.choice("view", ["findings", "timeline", "table", "flame"]);
  document.documentElement.style.colorScheme = theme;
  document.title = data.headline;
  useEffect(() => darkness.addEventListener("change", () => setPrefersDark(darkness.matches)), []);
  document.onkeydown = (event) => {
    if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    const [view, search] = [views[Number(event.key) - 1], document.querySelector<HTMLElement>("[type=search]")];
    if (view) state.set({ view: view[0] });
    if (event.key === "Escape") state.set({ range: null, zoom: null, focus: null });
    if (event.key === "/" && search) {
      event.preventDefault();
      search.focus();
    }
  };
  // Undecided growth, or only minor leaks, is neither good news nor bad.
  const isQualified =
    data.findings.every((one) => one.suspect || one.minor) && data.findings.some((one) => one.pressing || one.minor);
  const [, verdict = data.headline, rest = ""] = /^(.*?)((?: in |: ).*)$/.exec(data.headline) ?? [];
  const [command, isOne] = [data.processes[0]?.command ?? "", data.rows.length > 0];
  return (
    <>
      <header class="top">
        <h1>
          <span class={isQualified ? "inconclusive" : data.verdict}>{verdict}</span>
          {rest}
        </h1>
        {isOne && /[ /\\]/.test(command) && (
          <code class="dim command" title={command}>
            {command}
          </code>
        )}
        <nav class="bar">
          {views.map(([key, text], index) => (
            <button
              key={key}
              class="tab"
              aria-current={key === name}
              title={`Key ${index + 1}`}
              onClick={() => state.set({ view: key })}
            >
              {text}
            </button>
          ))}
          <span class="actions">
            {data.live !== "no" && <Live data={data} onData={setData} />}
            <button onClick={() => state.set({ theme: theme === "dark" ? "light" : "dark" })}>
              {theme === "dark" ? "Light" : "Dark"}
            </button>
          </span>
        </nav>
      </header>
      <main key={theme}>
        {name === "findings" ? (
          <Findings data={data} state={state} />
        ) : (
          <Explorer data={data} state={state} name={name} />
        )}
      </main>
      <Footer data={data} />
    </>
  );
}

const first = JSON.parse(document.getElementById("data")?.textContent ?? "") as Data;
render(<App first={first} />, document.body.appendChild(document.createElement("div")));
document.getElementById("plain")?.remove();
