// Reads a query's rows from the server for as long as they come.

import { ApiError, type Session, ksql, messageOf, request } from "../api";
import { codeOf } from "../editor/script";
import type { Graph } from "../flow/graph";
import { Rows, isDeletion } from "./rows";

/** Reading gives way to input and painting this often. */
const TURN_MS = 10;

export interface Column {
  name: string;
  type: string;
}

/** Any line of a reply that is not a row. */
interface Message {
  columnNames?: string[];
  columnTypes: string[];
  warnings?: { message: string }[];
  message?: string;
}

export class OpenQuery {
  columns: Column[] = [];
  rows = new Rows();
  state: "Starting" | "Running" | "Finished" | "Stopped" | "Failed" = "Starting";
  /** Why it ended early. */
  problem?: string;
  /** What it has left out so far. */
  warnings: string[] = [];
  readonly isEndless: boolean;
  readonly ended: Promise<void>;
  private readonly isPrint: boolean;
  private readonly abort = new AbortController();

  constructor(sql: string, session: Session) {
    this.isPrint = /^\s*PRINT\b/i.test(codeOf(sql));
    this.isEndless = this.isPrint || /\bEMIT\s+(CHANGES|FINAL)\b/i.test(codeOf(sql));
    this.ended = this.read(sql, session).catch((error: unknown) => {
      if (this.state === "Stopped") return;
      const isLost = error instanceof TypeError || (error instanceof ApiError && error.status === 0);
      this.problem = isLost ? "The connection to the server was lost. Run the query again." : messageOf(error);
      this.state = "Failed";
      this.abort.abort();
    });
  }

  get isOpen(): boolean {
    return this.state === "Starting" || this.state === "Running";
  }

  stop(): void {
    if (this.isOpen) this.state = "Stopped";
    this.abort.abort();
  }

  private async read(sql: string, session: Session): Promise<void> {
    if (this.isPrint) this.columns = [{ name: "Record", type: "" }];
    else if (this.isEndless) this.rows = new Rows(await keyColumns(sql, session));
    const properties = { ...session.properties, "freshet.query.stream.deletes": "true" };
    const response = await request("query-stream", { sql, ...session, properties, warnings: true }, this.abort.signal);
    const reader = (response.body ?? new ReadableStream()).pipeThrough(new TextDecoderStream()).getReader();
    this.state = "Running";
    let unfinished = "";
    let turnBegan = performance.now();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (unfinished + chunk.value).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) if (line && this.isOpen) this.take(line);
      if (this.isEndless) this.rows.trim();
      // A hidden tab's timers are slowed, and it has nothing to paint.
      if (performance.now() - turnBegan > TURN_MS && !document.hidden) {
        await new Promise((resolve) => setTimeout(resolve));
        turnBegan = performance.now();
      }
    }
    if (this.isOpen) this.state = "Finished";
  }

  private take(line: string): void {
    if (this.isPrint) {
      this.rows.add(JSON.stringify([line]));
    } else if (!line.startsWith("[") && !isDeletion(line)) {
      const message = JSON.parse(line) as Message;
      if (message.warnings) this.warnings = message.warnings.map((warning) => warning.message);
      else if (message.message) throw new Error(message.message);
      else if (message.columnNames) {
        this.columns = message.columnNames.map((name, at) => ({ name, type: message.columnTypes[at] }));
      }
    } else if (this.isEndless || !this.rows.isFull) {
      this.rows.add(line);
    } else {
      this.problem = "The result has more rows than the console keeps. Narrow it with WHERE, or with LIMIT and OFFSET.";
      this.stop();
    }
  }
}

/** The columns that tell a table's rows apart. A wrong query is left for its own request to report. */
async function keyColumns(sql: string, session: Session): Promise<number[] | undefined> {
  const replies = await ksql<{ text: string }>(`EXPLAIN (FORMAT JSON) ${sql}`, session).catch(() => []);
  return replies.flatMap((reply) => (JSON.parse(reply.text) as Graph).nodes).find((node) => node.keyColumns)
    ?.keyColumns;
}
