import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Curves } from "./curves";
import type { Range } from "./data";
import { number, rounded, size, time, timeUnit } from "./units";

interface Props extends Curves {
  title: string;
  isSize: boolean;
  height: number;
  /** The time that is shown. */
  window: Range;
  /** Whether the time counts logs. */
  census: boolean;
  /** Whether the values are samples of something that changes between them. */
  smooth?: boolean;
  selection?: Range | null;
  onSelect?: (range: Range) => void;
  onZoom?: (factor: number, centre: number) => void;
}

const powers = (base: number, count: number) => Array.from({ length: count }, (_, power) => base ** power);
const decimal = powers(10, 16).flatMap((power) => [power, 2 * power, 5 * power]);
const steppedPath = uPlot.paths.stepped?.({ align: 1 });

function options(
  props: Props,
  element: HTMLElement,
  latest: { current: Props },
  hover: (index: number | null) => void,
): uPlot.Options {
  // Only a computed colour has light-dark() resolved, which a canvas needs.
  const colour = (name: string) => {
    element.style.outlineColor = `var(--${name})`;
    return getComputedStyle(element).outlineColor;
  };
  const grid = { stroke: colour("grid"), width: 1 };
  const axis = { stroke: colour("dim"), font: "11px system-ui, sans-serif", grid, ticks: { show: false } };
  const label = (value: number, step: number) => {
    if (props.census) return value ? `log ${value / 1e9}` : "";
    return time(value, latest.current.window[1], step);
  };
  // Close values of a counter need more digits than a size has.
  const figures = (values: number[]) => {
    const short = values.map(props.isSize ? size : number);
    const unit = 1024 ** Math.floor(Math.log2(values.at(-1) ?? 1) / 10);
    return new Set(short).size === short.length
      ? short
      : values.map((value) => `${(value / unit).toFixed(2)} ${size(unit).split(" ")[1] ?? ""}`);
  };
  return {
    width: element.clientWidth,
    height: props.height,
    padding: [8, 22, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: !!props.onSelect, y: false, setScale: false }, bind: { dblclick: () => null } },
    scales: {
      x: { time: false, range: () => [...latest.current.window] },
      y: {
        range: (_, low: number | null, high: number | null) => {
          const floor = props.smooth && !props.onSelect ? (low ?? 0) : 0;
          const room = Math.max(1, ((high ?? 0) - floor) * 0.08);
          return [Math.max(0, floor - room), (high ?? 0) + room];
        },
      },
    },
    axes: [
      {
        ...axis,
        size: 26,
        gap: 8,
        space: 70,
        incrs: () =>
          props.census
            ? decimal.map((step) => step * 1e9)
            : decimal.map((step) => (step * timeUnit(latest.current.window[1])[0]) / 1e6),
        values: (_, values, _axis, _space, step) => values.map((value) => label(value, step)),
      },
      {
        ...axis,
        size: 72,
        gap: 8,
        space: 26,
        incrs: props.isSize ? powers(2, 64) : decimal,
        values: (_, values) => figures(values),
      },
    ],
    series: [
      {},
      ...props.curves.map((curve) => ({
        stroke: colour(`c${curve.colour}`),
        fill: colour(`c${curve.colour}`).replace(")", props.curves.length > 2 ? ", 0.04)" : ", 0.12)"),
        width: 1.75,
        points: { show: props.census },
        ...(props.smooth || props.census ? {} : { paths: steppedPath }),
      })),
    ],
    hooks: {
      setCursor: [(plot) => hover(plot.cursor.idx ?? null)],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          if (width > 2) latest.current.onSelect?.(rounded(plot.posToVal(left, "x"), plot.posToVal(left + width, "x")));
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
        },
      ],
    },
  };
}

export function Chart(props: Props) {
  const {
    title,
    times,
    curves,
    window: [from, to],
    selection,
    isSize,
  } = props;
  const [box, plot, latest] = [useRef<HTMLDivElement>(null), useRef<uPlot>(null), useRef(props)];
  const [hovered, hover] = useState<number | null>(null);
  latest.current = props;
  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const data = [times, ...curves.map((curve) => curve.values)] as uPlot.AlignedData;
    const chart = (plot.current = new uPlot(options(props, element, latest, hover), data, element));
    chart.over.append(Object.assign(document.createElement("div"), { className: "selection" }));
    chart.over.addEventListener("wheel", (event) => {
      if (!event.ctrlKey || !latest.current.onZoom) return;
      event.preventDefault();
      latest.current.onZoom(event.deltaY < 0 ? 0.8 : 1.25, chart.posToVal(event.offsetX, "x"));
    });
    const observer = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: props.height }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [times, curves]);
  useLayoutEffect(() => plot.current?.setScale("x", { min: from, max: to }), [from, to]);
  useLayoutEffect(() => {
    const share = (moment: number) => `${Math.min(1, Math.max(0, (moment - from) / (to - from))) * 100}%`;
    const style = selection ? `left:${share(selection[0])};right:calc(100% - ${share(selection[1])})` : "display:none";
    box.current?.querySelector(".selection")?.setAttribute("style", style);
  });
  const valueOf = (values: Curves["curves"][0]["values"]) => {
    let index = hovered ?? values.length - 1;
    while (index > 0 && values[index] === undefined) index--;
    return (isSize ? size : number)(values[index] ?? 0);
  };
  return (
    <figure class="chart" aria-label={title}>
      <figcaption>
        <b>{title}</b>
        {hovered !== null && !props.census && <span class="dim">at {time(times[hovered] ?? 0, to, to - from)}</span>}
        {curves.map((curve) => (
          <span key={curve.name} class="value" title={curve.name}>
            <i style={{ background: `var(--c${curve.colour})` }} />
            {valueOf(curve.values)}
          </span>
        ))}
      </figcaption>
      <div ref={box} />
    </figure>
  );
}
