// Each query's state, watermark and last errors.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { BackfillProgress } from "./backfill";
import { type Query, describeQueries, lagOf } from "./describe";
import { EditorLink, Empty, Problem, State } from "./parts";
import { usePoll } from "./poll";
import { QueryControls } from "./query_controls";
import { link } from "./route";
import { whole } from "./text";
import { Watermark } from "./watermark";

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
          <Watermark query={query} />
          <BackfillProgress backfill={query.backfill} />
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

/** The records that it has stopped at, this server's latest other errors, and what stops it on the other servers. */
export function QueryErrors({ query }: { query: Query }): VNode {
  const stopped = query.hosts.filter((host) => host.stoppedAt);
  const own = query.queryErrors
    .filter(({ errorMessage }) => !stopped.some((host) => host.error === errorMessage))
    .slice(-3)
    .reverse()
    .map((error) => `${new Date(error.timestamp).toISOString()}  ${error.errorMessage}`);
  const others = query.hosts
    .slice(1)
    .flatMap(({ host, error, stoppedAt }) => (error && !stoppedAt ? `${host}  ${error}` : []));
  return (
    <>
      {stopped.map(({ host, error, stoppedAt }) => (
        <div class="problem" role="group" aria-label="Stopping record">
          <strong>Stopped at {stoppedAt}</strong> <span class="muted">on {host}</span>
          <pre>{error}</pre>
        </div>
      ))}
      {[...own, ...others].map((line) => (
        <pre class="problem">{line}</pre>
      ))}
    </>
  );
}
