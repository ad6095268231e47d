// Each query's state and last errors.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Query, describeQueries, lagOf } from "./describe";
import { EditorLink, Empty, Problem, State } from "./parts";
import { usePoll } from "./poll";
import { QueryControls } from "./query_controls";
import { link } from "./route";
import { whole } from "./text";

export function QueriesPage(): VNode {
  const { value: queries, error, refresh } = usePoll(describeQueries, 2000);
  const [filter, setFilter] = useState("");
  const matches = ({ id, state, isPaused, statementText }: Query): boolean =>
    [id, state, isPaused ? "paused" : "", statementText].some((text) =>
      text.toLowerCase().includes(filter.trim().toLowerCase()),
    );
  const shown = queries?.filter(matches).sort((a, b) => Number(b.state === "ERROR") - Number(a.state === "ERROR"));
  return (
    <section class="page scrolling" aria-label="Queries">
      <Problem error={error} />
      {queries?.length === 0 && (
        <Empty title="No query is running">
          Start one in the <EditorLink />, with <code>CREATE STREAM … AS SELECT</code>.
        </Empty>
      )}
      {queries && queries.length > 0 && (
        <div class="bar">
          <input
            type="search"
            aria-label="Filter"
            placeholder="Filter by id, state or SQL"
            value={filter}
            onInput={(event) => setFilter(event.currentTarget.value)}
          />
          <span class="muted" role="status">
            {shown?.length} of {queries.length} shown, failures first
          </span>
        </div>
      )}
      {shown?.map((query) => (
        <article key={query.id} class="card" aria-label={query.id}>
          <div class="bar">
            <h2>
              {query.queryType === "PUSH" ? query.id : <a href={link("flow", { query: query.id })}>{query.id}</a>}
            </h2>
            <QueryState query={query} />
            <span class="muted grow">{progressOf(query)}</span>
            <QueryControls query={query} onChange={refresh} />
          </div>
          <pre>{query.statementText}</pre>
          <QueryErrors query={query} />
        </article>
      ))}
    </section>
  );
}

function progressOf({ queryType, state, hosts }: Query): string {
  if (queryType === "PUSH") return "push query";
  // The partitions that have failed report nothing.
  return state === "ERROR" ? "lag unknown" : `lag ${whole(lagOf(hosts.flatMap((host) => host.tasks)))}`;
}

export function QueryState({ query }: { query: Query }): VNode {
  return (
    <>
      <State name={query.state} />
      {query.isPaused && query.state !== "PAUSED" && <State name="PAUSED" />}
    </>
  );
}

/** This server's latest, and what stops the query on the others. */
export function QueryErrors({ query }: { query: Query }): VNode {
  const own = query.queryErrors
    .slice(-3)
    .reverse()
    .map((error) => `${new Date(error.timestamp).toISOString()}  ${error.errorMessage}`);
  const others = query.hosts.slice(1).flatMap(({ host, error }) => (error ? `${host}  ${error}` : []));
  return (
    <>
      {[...own, ...others].map((line) => (
        <pre class="problem">{line}</pre>
      ))}
    </>
  );
}
