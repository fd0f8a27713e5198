import { useState } from "preact/hooks";
import type { Data } from "./data";
import type { State } from "./state";

export interface ViewProps {
  data: Data;
  state: State;
}

/** Buttons of which one is on. */
export function Choice(props: {
  label: string;
  value: string;
  options: Record<string, string>;
  onChange: (value: string) => void;
}) {
  return (
    <span class="choice" role="group" aria-label={props.label}>
      <span class="dim">{props.label}</span>
      {Object.entries(props.options).map(([value, text]) => (
        <button key={value} aria-pressed={value === props.value} onClick={() => props.onChange(value)}>
          {text}
        </button>
      ))}
    </span>
  );
}

export function Search({ state }: { state: State }) {
  const label = "Search stacks";
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={`${label}  /`}
      value={state.text("q")}
      onInput={(event) => state.set({ q: event.currentTarget.value })}
    />
  );
}

export function Copy({ text, label }: { text: string; label: string }) {
  const [outcome, setOutcome] = useState<string | null>(null);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setOutcome("Copied");
    } catch {
      setOutcome("The browser refused");
    }
  };
  return (
    <button onClick={() => void copy()} onBlur={() => setOutcome(null)}>
      {outcome ?? label}
    </button>
  );
}

export function download(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
