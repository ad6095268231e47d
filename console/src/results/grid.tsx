// A table that has elements only for the rows in sight.

import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { clipped } from "../text";
import { ColumnEdge } from "./column_edge";
import { type Column, shownText } from "./columns";
import { RowDialog } from "./row_dialog";
import { isDeletion, valuesOf } from "./rows";

/** As in style.css. */
const ROW_HEIGHT = 26;
const SPARE_ROWS = 4;
const MAX_CELL_CHARACTERS = 2000;
const [USUAL_WIDTH, TIME_WIDTH] = [170, 205];

export function Grid({ columns, lines }: { columns: Column[]; lines: string[] }): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const [{ top, height }, setSight] = useState({ top: 0, height: 0 });
  const [widths, setWidths] = useState<number[]>();
  const [opened, setOpened] = useState<{ lines: string[]; first: number }>();
  const measure = (): void =>
    setSight({ top: frame.current?.scrollTop ?? 0, height: frame.current?.clientHeight ?? 0 });
  useEffect(() => {
    const observer = new ResizeObserver(measure);
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - SPARE_ROWS);
  const shown = lines.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 2 * SPARE_ROWS);
  const styles = columns.map(({ type, isTime }, at) => ({
    flex: widths ? `0 0 ${widths[at]}px` : `1 0 ${isTime || type === "TIMESTAMP" ? TIME_WIDTH : USUAL_WIDTH}px`,
  }));
  // The others stop stretching, so that the edge stays under the pointer.
  const resize = (column: number, width: number): void => {
    const titles = [...(frame.current?.querySelectorAll("[role=columnheader]") ?? [])];
    setWidths(titles.map((title, at) => (at === column ? width : title.getBoundingClientRect().width)));
  };
  const open = (number: number): void => {
    if (number < lines.length) setOpened({ lines, first: number });
  };
  return (
    <>
      <div
        class="grid"
        ref={frame}
        onScroll={measure}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.target !== frame.current) return;
          event.preventDefault();
          open(Math.round(top / ROW_HEIGHT));
        }}
        tabIndex={0}
        role="table"
        aria-label="Rows"
        aria-rowcount={lines.length + 1}
      >
        <div class="titles" role="row">
          {columns.map(({ name, type }, at) => (
            <div role="columnheader" title={`${name} ${type}`} style={styles[at]}>
              {name} <span class="muted">{type}</span>
              <ColumnEdge name={name} onResize={(width) => resize(at, width)} />
            </div>
          ))}
        </div>
        <div
          role="rowgroup"
          style={{ height: `${lines.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}
        >
          {shown.map((line, at) => (
            <div
              role="row"
              aria-rowindex={first + at + 2}
              class={isDeletion(line) ? "deleted" : ""}
              onClick={() => {
                // A drag that selects text ends in a click too.
                if (getSelection()?.type !== "Range") open(first + at);
              }}
            >
              {valuesOf(line).map((value, column) => {
                const text = clipped(shownText(value, columns[column]), MAX_CELL_CHARACTERS);
                return (
                  <div role="cell" class={value === null ? "null" : ""} title={text} style={styles[column]}>
                    {text}
                  </div>
                );
              })}
            </div>
          ))}
        </div>
      </div>
      {opened && <RowDialog columns={columns} {...opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}
