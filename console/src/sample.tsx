// Some rows of a stream or table.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ksql, quoted } from "./api";
import type { Source } from "./describe";
import { OpenQuery } from "./results/open_query";
import { ResultView } from "./results/view";

const ROWS = 20;
const SESSION = { properties: { "auto.offset.reset": "earliest" }, sessionVariables: {} };

/** The query, and what its rows are. */
async function planSample({ name, type }: Source): Promise<[string, string]> {
  const pull = `SELECT * FROM ${quoted(name)} LIMIT ${ROWS};`;
  if (type === "STREAM") return [pull, `Up to ${ROWS} rows from the start of the stream.`];
  return ksql(`EXPLAIN ${pull}`).then(
    () => [pull, `Up to ${ROWS} rows, as they are now.`],
    // A LIMIT would stop at the oldest changes, which later ones replace or delete.
    () => [
      `SELECT * FROM ${quoted(name)} EMIT CHANGES;`,
      "No pull query can scan this table, so its topic is read from the start. The rows are current once that has caught up.",
    ],
  );
}

export function Sample({ source, isDark }: { source: Source; isDark: boolean }): VNode | null {
  const [plan, setPlan] = useState<[string, string]>();
  const [query, setQuery] = useState<OpenQuery>();
  useEffect(() => void planSample(source).then(setPlan), []);
  useEffect(() => {
    const opened = plan && new OpenQuery(plan[0], SESSION);
    setQuery(opened);
    return () => opened?.stop();
  }, [plan]);
  if (!plan || !query) return null;
  return (
    <div class="sample">
      <p class="muted">{plan[1]}</p>
      <ResultView query={query} isDark={isDark} />
    </div>
  );
}
