// A numeric column as a live chart.

import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clipped } from "../text";
import { type Lines, latestRows, withSample } from "./lines";
import type { OpenQuery } from "./open_query";

const STEP_MS = 500;
const MIN_HEIGHT = 110;

function atLeastHalfAMinute(_: uPlot, first: number, last: number): [number, number] {
  return [Math.min(first, last - 30), last];
}

interface Props {
  query: OpenQuery;
  column: number;
  isPaused: boolean;
  isDark: boolean;
}

export function Chart({ query, column, isPaused, isDark }: Props): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const [caption, setCaption] = useState("");
  const isFrozen = useRef(false);
  isFrozen.current = isPaused || !query.isOpen;
  useEffect(() => {
    const element = frame.current;
    if (!element) return;
    const isTable = Boolean(query.rows.keyColumns);
    const [ink, rule] = ["--muted", "--rule"].map((name) => getComputedStyle(element).getPropertyValue(name));
    const axis = { stroke: ink, grid: { stroke: rule, width: 1 }, ticks: { stroke: rule } };
    let plotted: Lines = { x: [], lines: [], caption: "" };
    let plot: uPlot | undefined;
    let [plottedNames, plottedRows] = ["", -1];
    const size = (): { width: number; height: number } => ({
      width: element.clientWidth,
      height: Math.max(MIN_HEIGHT, element.clientHeight - (element.querySelector(".u-legend")?.clientHeight ?? 0)),
    });

    const draw = (): void => {
      if (plot && isFrozen.current && (query.isOpen || plottedRows === query.rows.received)) return;
      plottedRows = query.rows.received;
      plotted = isTable ? withSample(plotted, query, column) : latestRows(query, column);
      setCaption(plotted.caption);
      const series = plotted.lines.map(({ name, color }) => ({
        label: clipped(name, 44) || "all",
        stroke: color,
        width: 2,
      }));
      if (!plot || JSON.stringify(series) !== plottedNames) {
        plot?.destroy();
        plottedNames = JSON.stringify(series);
        const options = {
          ...size(),
          scales: { x: isTable ? { range: atLeastHalfAMinute } : { time: false } },
          axes: [axis, { ...axis, size: 70 }],
          series: [{ label: isTable ? "Time" : "Row" }, ...series],
        };
        plot = new uPlot(options, [[]], element);
        // Only now is it known how many lines the legend takes.
        plot.setSize(size());
      }
      plot.setData([plotted.x, ...plotted.lines.map(({ y }) => y)]);
    };

    draw();
    const timer = setInterval(draw, STEP_MS);
    const observer = new ResizeObserver(() => plot?.setSize(size()));
    observer.observe(element);
    return () => {
      clearInterval(timer);
      observer.disconnect();
      plot?.destroy();
    };
  }, [query, column, isDark]);
  return (
    <figure class="chart">
      <figcaption class="muted">{caption}</figcaption>
      <div ref={frame} role="img" aria-label={`Chart of ${query.columns[column].name}`} />
    </figure>
  );
}
