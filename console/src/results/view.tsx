// A query's rows, with what can be done to them. It repaints at its own pace, however fast they come.

import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { FromLatest, Problem, State } from "../parts";
import { useProblem } from "../problem";
import { Rate } from "../rate";
import { counted, whole } from "../text";
import { Chart } from "./chart";
import { Export } from "./export";
import { Grid } from "./grid";
import type { OpenQuery } from "./open_query";

const REPAINT_MS = 100;
const NUMERIC = /^(INT|BIGINT|DOUBLE|DECIMAL)/;

export function ResultView({ query, isDark }: { query: OpenQuery; isDark: boolean }): VNode {
  const [, repaint] = useState(0);
  const [paused, setPaused] = useState<string[]>();
  const [charted, setCharted] = useState(-1);
  const [problem, setProblem] = useProblem();
  const rate = useMemo(() => new Rate(), []);
  useEffect(() => {
    const timer = setInterval(() => {
      rate.note(query.rows.received);
      repaint((count) => count + 1);
      if (!query.isOpen) clearInterval(timer);
    }, REPAINT_MS);
    return () => clearInterval(timer);
  }, []);

  const { rows, columns, isOpen } = query;
  const isNewestFirst = query.isEndless && !rows.keyColumns;
  const live = useMemo(
    () => (isNewestFirst ? [...rows.lines.values()].reverse() : [...rows.lines.values()]),
    [rows, rows.received],
  );
  const lines = paused ?? live;
  const summary = [
    rows.keyColumns
      ? `${counted(rows.lines.size, "row")} from ${counted(rows.received, "change")}`
      : counted(rows.received, "row"),
    isOpen && `${whole(rate.perSecond ?? 0)}/s`,
    isNewestFirst && "newest first",
    rows.hasForgotten && `the last ${whole(rows.lines.size)} are kept`,
  ];
  const numeric = columns.flatMap(({ name, type, isTime }, at) =>
    NUMERIC.test(type) && !isTime ? <option value={at}>{name}</option> : [],
  );
  return (
    <div class="result">
      <div class="bar">
        <State name={paused && isOpen ? "PAUSED" : query.state.toUpperCase()} />
        <span class="muted fill" data-received={rows.received}>
          {summary.filter(Boolean).join(" · ")}
        </span>
        {numeric.length > 0 && (
          <select
            aria-label="Chart"
            value={charted}
            onChange={(event) => setCharted(Number(event.currentTarget.value))}
          >
            <option value={-1}>No chart</option>
            {numeric}
          </select>
        )}
        {(isOpen || paused) && (
          <button onClick={() => setPaused(paused ? undefined : live)}>{paused ? "Resume" : "Pause"}</button>
        )}
        {isOpen && <button onClick={() => query.stop()}>Stop</button>}
        {columns.length > 0 && (
          <Export query={query} lines={() => (isNewestFirst ? lines.toReversed() : lines)} onProblem={setProblem} />
        )}
      </div>
      <Problem error={query.problem} />
      <Problem error={problem} />
      <FromLatest sources={query.fromLatest} />
      {query.isCut && (
        <p class="note">
          The result has more rows than the page shows. Copy, CSV and JSON run the query again, and give them all.
        </p>
      )}
      {query.warnings.map((warning) => (
        <p class="banner">Warning: {warning}</p>
      ))}
      <div class="panes">
        {columns.length > 0 && <Grid columns={columns} lines={lines} />}
        {charted >= 0 && <Chart query={query} column={charted} isPaused={Boolean(paused)} isDark={isDark} />}
        {query.state === "Running" && rows.received === 0 && <p class="muted hint">Waiting for rows.</p>}
      </div>
    </div>
  );
}
