// The reply to a statement that is not a query.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { type Entity, get } from "../api";
import { Columns } from "../catalog";
import type { Source } from "../describe";
import { type Graph, graphPath } from "../flow/graph";
import { FromLatest, Table } from "../parts";
import { cellText } from "../results/rows";
import { clipped } from "../text";

const isRecord = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

interface CommandStatus {
  message: string;
  queryId: string | null;
}

function Status({ message, queryId }: CommandStatus): VNode {
  const [graph, setGraph] = useState<Graph>();
  useEffect(() => {
    // A later statement may have ended the query, and then there is nothing to add.
    if (queryId) get<Graph>(graphPath(queryId)).then(setGraph, () => undefined);
  }, [queryId]);
  return (
    <>
      <p>{message}</p>
      <FromLatest sources={graph?.fromLatest} />
    </>
  );
}

export function Reply({ entity }: { entity: Entity }): VNode | null {
  switch (entity["@type"]) {
    case "done":
      return null;
    case "currentStatus":
      return <Status {...(entity.commandStatus as CommandStatus)} />;
    case "connector_info":
      return <p>Created connector {(entity.info as { name: string }).name}</p>;
    case "warning_entity":
      return <p>{entity.message as string}</p>;
    case "graph":
      return <pre>{entity.text as string}</pre>;
    case "queryDescription":
      return <pre class="tree">{(entity.queryDescription as { executionPlan: string }).executionPlan}</pre>;
    case "sourceDescription": {
      const { fields, statistics, errorStats } = entity.sourceDescription as Source;
      return (
        <>
          <Columns fields={fields} />
          {statistics && <pre>{statistics + errorStats}</pre>}
        </>
      );
    }
  }
  const fields = Object.entries(entity).filter(([name]) => !["@type", "statementText", "warnings"].includes(name));
  const list: unknown = fields.at(0)?.[1];
  if (!Array.isArray(list) || !list.every(isRecord))
    return <pre>{JSON.stringify(Object.fromEntries(fields), null, 2)}</pre>;
  if (list.length === 0) return <p>There are none.</p>;
  const titles = Object.keys(list[0]);
  return <Table titles={titles} rows={list.map((row) => titles.map((title) => clipped(cellText(row[title]), 300)))} />;
}
