import { useEffect, useState } from "preact/hooks";
import { download } from "./controls";
import type { Data } from "./data";

/** News is asked for this often, and in at most about this fraction of the time. */
const [PAUSE, SHARE] = [1000, 5];

async function ask(path: string, method: string): Promise<Response> {
  const response = await fetch(path, { method }).catch(() => {
    throw new Error("unbury view has stopped");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Keeps the page up with a running process. */
export function Live({ data, onData }: { data: Data; onData: (data: Data) => void }) {
  const [[isPaused, setPaused], [status, setStatus], [cost, setCost]] = [useState(false), useState(""), useState(0)];
  const fail = (error: unknown) => {
    setPaused(true);
    setStatus(error instanceof Error ? error.message : String(error));
  };
  const load = async (path: string, method: string) => (await (await ask(path, method)).json()) as Data;
  useEffect(() => {
    if (isPaused || data.live !== "running") return;
    let isWanted = true;
    const poll = async () => {
      const start = performance.now();
      const news = await load("data", "GET");
      if (!isWanted) return;
      setCost(performance.now() - start);
      // New charts would end a drag that is under way.
      if (!document.querySelector(".chart:active")) onData(news);
    };
    const timer = setTimeout(() => void poll().catch(fail), Math.max(PAUSE, Math.min(10_000, cost * SHARE)));
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [data, isPaused, cost]);
  const scan = async () => {
    setStatus("Scanning…");
    onData(await load("scan", "POST"));
    setStatus("Scanned");
  };
  const snapshot = async () =>
    download(`snapshot.${Math.round(data.duration / 1e9)}s.unbury`, await (await ask("snapshot", "POST")).blob());
  const resume = () => {
    setPaused(!isPaused);
    setStatus("");
  };
  return (
    <>
      <span role="status" class="dim">
        {data.live === "ended"
          ? "The process has ended, or is no longer tracked"
          : status || (isPaused ? "Paused" : "● Live")}
      </span>
      {data.live === "running" && <button onClick={resume}>{isPaused ? "Resume" : "Pause"}</button>}
      {data.live === "running" && (
        <button
          title="Pauses the program briefly, to find what is lost and what holds the rest"
          onClick={() => void scan().catch(fail)}
        >
          Scan
        </button>
      )}
      <button onClick={() => void snapshot().catch(fail)}>Snapshot</button>
    </>
  );
}
