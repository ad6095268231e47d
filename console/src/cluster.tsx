// The servers, and the partitions that each works on.

import type { VNode } from "preact";
import { get } from "./api";
import { type Query, type Task, describeQueries, lagOf } from "./describe";
import { Problem, State, Table } from "./parts";
import { usePoll } from "./poll";
import { link } from "./route";
import { whole } from "./text";

interface ClusterStatus {
  clusterStatus: Record<string, { hostAlive: boolean; lastStatusUpdateMs: number }>;
}

const TITLES = ["Query", "Stage", "Role", "Partitions", "Lag", "To restore"];

export function ClusterPage(): VNode {
  const { value, error } = usePoll(() => Promise.all([get<ClusterStatus>("clusterStatus"), describeQueries()]), 2000);
  const [status, queries] = value ?? [undefined, []];
  return (
    <section class="page scrolling" aria-label="Cluster">
      <Problem error={error} />
      {Object.entries(status?.clusterStatus ?? {}).map(([host, { hostAlive, lastStatusUpdateMs }]) => {
        const rows = queries.flatMap((query) => rowsOf(query, host));
        return (
          <article key={host} class="card" aria-label={host}>
            <div class="bar">
              <h2>{host}</h2>
              <State name={hostAlive ? "ALIVE" : "GONE"} />
              {!hostAlive && <span class="muted">last heard {new Date(lastStatusUpdateMs).toISOString()}</span>}
            </div>
            {rows.length > 0 ? (
              <Table titles={TITLES} rows={rows} />
            ) : (
              <p class="muted">
                {hostAlive
                  ? "It has no partitions. A server gets some when a persistent query runs."
                  : "Its partitions go to the other servers."}
              </p>
            )}
          </article>
        );
      })}
    </section>
  );
}

/** One for each stage and role. */
function rowsOf(query: Query, host: string): (VNode | string | number)[][] {
  const groups = new Map<string, Task[]>();
  for (const task of query.hosts.find((known) => known.host === host)?.tasks ?? []) {
    const name = `${task.stage} ${task.role}`;
    groups.set(name, [...(groups.get(name) ?? []), task]);
  }
  return [...groups.values()].map((tasks) => [
    <a href={link("flow", { query: query.id, view: "stages" })}>{query.id}</a>,
    tasks[0].stage,
    <State name={tasks[0].role} />,
    tasks
      .map((task) => task.partition)
      .sort((a, b) => a - b)
      .join(", "),
    whole(lagOf(tasks)),
    whole(tasks.reduce((sum, task) => sum + (task.changelog?.lag ?? 0), 0)),
  ]);
}
