import type { State } from "./state";

export const KEYS = ["finding", "type", "process", "heap", "module", "stack"] as const;
export type Key = (typeof KEYS)[number];
export const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

/** The columns that group the table, in order, and those that are hidden. */
export function Columns({ state, shown }: { state: State; shown: Key[] }) {
  const move = (key: string, index: number) =>
    state.set({ by: shown.filter((other) => other !== key).toSpliced(Math.max(0, index), 0, key as Key) });
  return (
    <span class="columns" role="group" aria-label="Group by">
      <span class="dim">Group by</span>
      {[...shown, ...KEYS.filter((key) => !shown.includes(key))].map((key, index) => (
        <button
          key={key}
          draggable
          aria-pressed={shown.includes(key)}
          title="Click to show or hide. Drag, or press ← or →, to regroup."
          onClick={() => state.toggle("by", key, shown)}
          onDragStart={(event) => event.dataTransfer?.setData("text/plain", key)}
          onDragOver={(event) => event.preventDefault()}
          onDrop={(event) => {
            event.preventDefault();
            const dragged = KEYS.find((known) => known === event.dataTransfer?.getData("text/plain"));
            if (dragged) move(dragged, index);
          }}
          onKeyDown={({ key: pressed, currentTarget }) => {
            if (pressed !== "ArrowLeft" && pressed !== "ArrowRight") return;
            move(key, index + (pressed === "ArrowLeft" ? -1 : 1));
            requestAnimationFrame(() => currentTarget.focus());
          }}
        >
          {capital(key)}
        </button>
      ))}
      <span class="dim">Show</span>
      {["count", "size"].map((figure) => (
        <button
          key={figure}
          aria-pressed={!state.list("omit").includes(figure)}
          onClick={() => state.toggle("omit", figure)}
        >
          {capital(figure)}
        </button>
      ))}
    </span>
  );
}
