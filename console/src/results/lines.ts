// What a chart plots: a stream's latest rows, or a line over time for each of a table's largest keys.

import { counted, whole } from "../text";
import { shownText } from "./columns";
import type { OpenQuery } from "./open_query";
import { numberOf, valuesOf } from "./rows";

export const COLORS = ["#2f8fdd", "#e8833a", "#2fa874", "#d9569b", "#8f6fe0", "#b59a1c", "#1fa9b8", "#dc5a54"];
const POINTS = 600;

interface Line {
  key: string | number;
  name: string;
  color: string;
  y: (number | null)[];
}

export interface Lines {
  x: number[];
  lines: Line[];
  /** Says which rows these are. */
  caption: string;
}

export function latestRows({ rows, columns }: OpenQuery, column: number): Lines {
  const latest = [...rows.lines].slice(-POINTS);
  const y = latest.map(([, line]) => numberOf(valuesOf(line)[column]));
  return {
    x: latest.map(([number]) => Number(number)),
    lines: [{ key: column, name: columns[column].name, color: COLORS[0], y }],
    caption: `${latest.length < rows.received ? "The last" : "All"} ${counted(latest.length, "row")}`,
  };
}

/** Adds the present values. A key keeps its colour for as long as it is among the largest. */
export function withSample(before: Lines, { rows, columns }: OpenQuery, column: number): Lines {
  const sized = [...rows.lines].map(([key, line]) => {
    const value = (JSON.parse(line) as unknown[])[column];
    return { key, line, value: typeof value === "number" ? value : null };
  });
  const largest = sized
    .sort((a, b) => (b.value ?? -Number.MAX_VALUE) - (a.value ?? -Number.MAX_VALUE))
    .slice(0, COLORS.length);
  const staying = before.lines.filter((line) => largest.some(({ key }) => key === line.key));
  const free = COLORS.filter((color) => staying.every((line) => line.color !== color));
  const lines = largest.map(({ key, line, value }): Line => {
    const values = valuesOf(line);
    const name = (rows.keyColumns ?? []).map((at) => shownText(values[at], columns[at])).join(", ");
    const known = staying.find((earlier) => earlier.key === key);
    const y = [...(known?.y ?? before.x.map(() => null)), value].slice(-POINTS);
    return { key, name, color: known?.color ?? free.shift() ?? "", y };
  });
  const keys = `${counted(sized.length, "key")}${rows.hasForgotten ? " that the page keeps" : ""}`;
  return {
    x: [...before.x, Date.now() / 1000].slice(-POINTS),
    lines: lines.sort((a, b) => COLORS.indexOf(a.color) - COLORS.indexOf(b.color)),
    caption: lines.length < sized.length ? `The ${whole(lines.length)} largest of ${keys}` : `All ${keys}`,
  };
}
