// What the browser keeps of each user's scripts: the draft, and those that have been run, the latest first.

import { recall, remember } from "../storage";
import { statementsOf } from "./script";

const KEPT = 50;
/** The generator is the one connector that logs in to nothing. */
const MAY_HOLD_SECRET = /connector(?![^;]*'freshet\.Generator')|passw|secret|token|jaas|credential|api.?key/i;
const LEFT_OUT = "\n-- A statement that may hold a login was not kept.\n";

const nameOf = (kind: string, user: string): string => (user ? `${kind}.${user}` : kind);

export function storedHistory(user: string): string[] {
  const stored = recall(nameOf("history", user));
  return Array.isArray(stored) ? stored.filter((script) => typeof script === "string") : [];
}

export function withScript(user: string, history: string[], script: string): string[] {
  const including = (scripts: string[]): string[] =>
    [script, ...scripts.filter((known) => known !== script)].slice(0, KEPT);
  // Another tab may have added to it.
  remember(
    nameOf("history", user),
    including(storedHistory(user)).filter((known) => !MAY_HOLD_SECRET.test(known)),
  );
  return including(history);
}

export function storedDraft(user: string): string {
  const stored = recall(nameOf("draft", user), "tab");
  return typeof stored === "string" ? stored : "";
}

export function keepDraft(user: string, script: string): void {
  // Each piece is a statement with the comments before it.
  const ends = [...statementsOf(script).map(({ to }) => to), script.length];
  const pieces = ends.map((end, at) => script.slice(at === 0 ? 0 : ends[at - 1], end));
  remember(
    nameOf("draft", user),
    pieces.map((piece) => (MAY_HOLD_SECRET.test(piece) ? LEFT_OUT : piece)).join(""),
    "tab",
  );
}

export function forgetScripts(user: string): void {
  remember(nameOf("history", user), undefined);
  remember(nameOf("draft", user), undefined, "tab");
}
