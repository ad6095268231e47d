// Reads a query's rows from the server for as long as they come.

import { type Session, isLost, ksql, messageOf } from "../api";
import { codeOf } from "../editor/script";
import type { Graph } from "../flow/graph";
import { type Column, columnsOf } from "./columns";
import { isRow, messageIn, replyLines } from "./reply_lines";
import { Rows } from "./rows";

export class OpenQuery {
  columns: Column[] = [];
  rows = new Rows();
  state: "Starting" | "Running" | "Finished" | "Stopped" | "Failed" = "Starting";
  /** Why it failed. */
  problem?: string;
  isLost = false;
  /** It is a pull query with more rows than the page keeps. */
  isCut = false;
  /** What it has left out so far. */
  warnings: string[] = [];
  /** The streams and tables whose earlier records it does not read. */
  fromLatest?: string[];
  readonly isEndless: boolean;
  readonly ended: Promise<void>;
  private readonly isPrint: boolean;
  private readonly abort = new AbortController();

  constructor(
    private readonly sql: string,
    private readonly session: Session,
  ) {
    this.isPrint = /^\s*PRINT\b/i.test(codeOf(sql));
    this.isEndless = this.isPrint || /\bEMIT\s+(CHANGES|FINAL)\b/i.test(codeOf(sql));
    this.ended = this.read().catch((error: unknown) => {
      if (!this.isOpen) return;
      this.isLost = isLost(error);
      this.problem = this.isLost ? "The connection to the server was lost. Run the query again." : messageOf(error);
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

  /** Runs a pull query once more, and keeps nothing. */
  async *readAgain(signal: AbortSignal): AsyncGenerator<string[]> {
    for await (const lines of replyLines(this.sql, this.session, signal)) {
      lines.filter((line) => !isRow(line)).forEach(messageIn);
      yield lines.filter(isRow);
    }
  }

  private async read(): Promise<void> {
    if (this.isEndless && !this.isPrint) await this.explain();
    for await (const lines of replyLines(this.sql, this.session, this.abort.signal)) {
      if (this.state === "Starting") this.state = "Running";
      if (this.isPrint && this.columns.length === 0) this.columns = [{ name: "Record", type: "" }];
      for (const line of lines) if (this.isOpen) this.take(line);
      if (this.isEndless) this.rows.trim();
    }
    if (this.isOpen) this.state = "Finished";
  }

  /** A wrong query is left for its own request to report. */
  private async explain(): Promise<void> {
    const replies = await ksql<{ text: string }>(`EXPLAIN (FORMAT JSON) ${this.sql}`, this.session).catch(() => []);
    const graph = replies.map((reply) => JSON.parse(reply.text) as Graph).at(0);
    this.rows = new Rows(graph?.nodes.find((node) => node.keyColumns)?.keyColumns);
    this.fromLatest = graph?.fromLatest;
  }

  private take(line: string): void {
    if (this.isPrint) {
      this.rows.add(JSON.stringify([line]));
    } else if (!isRow(line)) {
      const { warnings, columnNames, columnTypes } = messageIn(line);
      if (warnings) this.warnings = warnings.map((warning) => warning.message);
      else if (columnNames) this.columns = columnsOf(columnNames, columnTypes, this.sql);
    } else if (this.isEndless || !this.rows.isFull) {
      this.rows.add(line);
    } else {
      [this.isCut, this.state] = [true, "Finished"];
      this.abort.abort();
    }
  }
}
