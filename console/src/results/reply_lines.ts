// The reply to a query, line by line.

import { type Session, lost, request } from "../api";
import { isDeletion } from "./rows";

/** Reading gives way to input and painting this often. */
const TURN_MS = 10;

/** Any line of a reply that is not a row. */
export interface Message {
  columnNames?: string[];
  columnTypes: string[];
  warnings?: { message: string }[];
  message?: string;
}

export const isRow = (line: string): boolean => line.startsWith("[") || isDeletion(line);

/** Throws the failure that a line reports. */
export function messageIn(line: string): Message {
  const message = JSON.parse(line) as Message;
  if (message.message) throw new Error(message.message);
  return message;
}

/** Gives the lines that have come together, and first none, once the server has accepted the query. */
export async function* replyLines(sql: string, session: Session, signal: AbortSignal): AsyncGenerator<string[]> {
  const properties = { ...session.properties, "freshet.query.stream.deletes": "true" };
  const response = await request("query-stream", { sql, ...session, properties, warnings: true }, signal);
  const reader = (response.body ?? new ReadableStream()).pipeThrough(new TextDecoderStream()).getReader();
  yield [];
  let unfinished = "";
  let turnBegan = performance.now();
  for (let chunk = await reader.read().catch(lost); !chunk.done; chunk = await reader.read().catch(lost)) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    yield lines.filter(Boolean);
    // A hidden tab's timers are slowed, and it has nothing to paint.
    if (performance.now() - turnBegan > TURN_MS && !document.hidden) {
      await new Promise((resolve) => setTimeout(resolve));
      turnBegan = performance.now();
    }
  }
}
