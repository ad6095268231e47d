// Finds the text that an error of the server marks with carets.

import type { Session } from "../api";
import type { Range, Statement } from "./script";
import { substituted, substitutionsOf } from "./session";

/** These come before any variable is replaced. */
const OF_A_VARIABLE = /^(the variable .* is not defined|outside quotes a variable)/;

/** The server counts characters, and JavaScript UTF-16 units. */
function marked(message: string, text: string): Range | undefined {
  const found = /\(line (\d+), column (\d+)\)\n.*\n.*\n *\| *(\^+)/.exec(message);
  if (!found) return undefined;
  const [line, column, length] = [Number(found[1]), Number(found[2]), found[3].length];
  const lines = text.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, { length }) => sum + length + 1, 0);
  const characters = Array.from(lines.at(line - 1) ?? "");
  const offset = (count: number): number => start + characters.slice(0, count).join("").length;
  return { from: offset(column - 1), to: offset(column - 1 + length) };
}

/** The server's line and column are those of the statement with its variables replaced. */
export function placeOf(message: string, script: string, statement: Statement, session: Session): Range {
  const used = OF_A_VARIABLE.test(message) ? { ...session, sessionVariables: {} } : session;
  const place = marked(message, script.slice(0, statement.from) + substituted(statement.text, used));
  if (!place) return statement;
  // A place within a value becomes the whole of its variable.
  const asWritten = (edge: keyof Range): number => {
    let at = place[edge] - statement.from;
    for (const substitution of substitutionsOf(statement.text, used)) {
      const { from, to, value } = substitution;
      if (at <= from) break;
      if (at < from + value.length) return substitution[edge];
      at += to - from - value.length;
    }
    return Math.max(0, Math.min(at, statement.text.length));
  };
  return { from: statement.from + asWritten("from"), to: statement.from + asWritten("to") };
}
