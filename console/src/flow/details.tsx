// Beside the graph: all that is known of one node, or of the query that is open.

import type { VNode } from "preact";
import { describeQueries } from "../describe";
import { Problem } from "../parts";
import { usePoll } from "../poll";
import { QueryErrors, QueryState } from "../queries";
import { QueryControls } from "../query_controls";
import { link } from "../route";
import { whole } from "../text";
import { Watermark } from "../watermark";
import type { Graph, GraphNode } from "./graph";
import { trafficOf } from "./shapes";

/** Where a node leads, if anywhere. */
export function linkOf({ kind, name }: GraphNode): string | undefined {
  if (kind === "query") return link("flow", { query: name });
  return kind === "stream" || kind === "table" ? link("catalog", { name }) : undefined;
}

export function NodeDetails({ graph, id, onClose }: { graph: Graph; id: number; onClose: () => void }): VNode {
  const node = graph.nodes[id];
  const figures = Object.entries({
    lag: node.lag,
    ...node.drops,
    "rows with no match": node.unmatched,
    "expressions that gave NULL": node.failedExpressions,
  });
  return (
    <section>
      <div class="bar">
        <h2 class="grow">{node.name}</h2>
        <button onClick={onClose}>Close</button>
      </div>
      <p>
        <span class={`tag ${node.kind}`}>{node.kind}</span> <code>{node.detail}</code>
      </p>
      {linkOf(node) && (
        <p>
          <a href={linkOf(node)}>{node.kind === "query" ? "Open the query" : "Open in the catalog"}</a>
        </p>
      )}
      <Problem error={node.error} />
      <dl>
        {figures.map(
          ([name, count]) =>
            count !== undefined && (
              <>
                <dt>{name}</dt>
                <dd>{whole(count)}</dd>
              </>
            ),
        )}
      </dl>
      {graph.edges
        .filter((edge) => edge.from === id || edge.to === id)
        .map((edge) => (
          <>
            <h3>
              {edge.to === id ? `From ${graph.nodes[edge.from].name}` : `To ${graph.nodes[edge.to].name}`}{" "}
              <span class="muted">{trafficOf(edge, whole)}</span>
            </h3>
            {edge.key && <pre>{[...edge.key.map((column) => `${column} KEY`), ...(edge.value ?? [])].join("\n")}</pre>}
          </>
        ))}
    </section>
  );
}

export function QueryDetails({ id }: { id: string }): VNode | null {
  const { value: queries, refresh } = usePoll(describeQueries, 2000);
  const query = queries?.find((known) => known.id === id);
  if (!query) return null;
  return (
    <section>
      <div class="bar">
        <QueryState query={query} />
        <span class="grow" />
        <QueryControls query={query} onChange={refresh} />
      </div>
      <pre>{query.statementText}</pre>
      <Watermark query={query} />
      <QueryErrors query={query} />
    </section>
  );
}
