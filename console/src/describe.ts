// What the server says of its streams, tables and queries.

import { get, ksql } from "./api";
import type { Graph } from "./flow/graph";

export interface Schema {
  type: string;
  fields: Field[] | null;
  memberSchema: Schema | null;
  parameters?: { precision?: number; scale?: number; keyType?: string };
}

export interface Field {
  name: string;
  schema: Schema;
  type?: "KEY" | "HEADER";
}

export interface Source {
  name: string;
  type: "STREAM" | "TABLE";
  topic: string;
  keyFormat: string;
  valueFormat: string;
  windowType: string | null;
  statement: string;
  fields: Field[];
  readQueries: { id: string }[];
  writeQueries: { id: string }[];
  statistics: string;
  errorStats: string;
}

export interface Task {
  stage: number;
  partition: number;
  role: "ACTIVE" | "RESTORING" | "STANDBY";
  inputs: Record<string, { lag: number }>;
  changelog: { lag: number } | null;
  watermark: number | null;
  /** A query's id. */
  heldBackBy: string | null;
}

/** A new version of a query that is catching up. */
export interface Backfill {
  statement: string;
  state: "BUILDING" | "SWAPPING";
  recordsRead: number | null;
  recordsLeft: number | null;
  secondsLeft: number | null;
  error: string | null;
  stoppedAt: string | null;
}

export interface Query {
  id: string;
  state: string;
  /** Worked out here. A query in the state `ERROR` may be paused or not. */
  isPaused: boolean;
  queryType: "PERSISTENT" | "PUSH";
  statementText: string;
  sinks: string[];
  queryErrors: { timestamp: number; errorMessage: string }[];
  hosts: { host: string; state: string; error: string | null; stoppedAt: string | null; tasks: Task[] }[];
  backfill?: Backfill;
}

export async function describeSources(): Promise<Source[]> {
  const replies = await ksql<{ sourceDescriptions: Source[] }>("DESCRIBE STREAMS; DESCRIBE TABLES;");
  return replies.flatMap((reply) => reply.sourceDescriptions).sort((a, b) => a.name.localeCompare(b.name));
}

export async function describeQueries(): Promise<Query[]> {
  const [{ queryDescriptions: queries }] = await ksql<{ queryDescriptions: Query[] }>("SHOW QUERIES EXTENDED;");
  const graph = queries.some(({ state }) => state === "ERROR") ? await get<Graph>("freshet/v1/graph") : undefined;
  const paused = new Set(graph?.nodes.flatMap((node) => (node.paused ? node.name : [])));
  return queries.map((query) => ({ ...query, isPaused: query.state === "PAUSED" || paused.has(query.id) }));
}

export function lagOf(tasks: Task[]): number {
  const inputs = tasks.filter((task) => task.role !== "STANDBY").flatMap((task) => Object.values(task.inputs));
  return inputs.reduce((sum, input) => sum + input.lag, 0);
}

export function typeName({ type, fields, memberSchema, parameters }: Schema): string {
  if (fields) return `STRUCT<${fields.map((field) => `${field.name} ${typeName(field.schema)}`).join(", ")}>`;
  if (memberSchema)
    return `${type}<${type === "MAP" ? `${parameters?.keyType ?? "STRING"}, ` : ""}${typeName(memberSchema)}>`;
  return parameters?.precision ? `${type}(${parameters.precision}, ${parameters.scale ?? 0})` : type;
}
