// Settings and variables. The server forgets them when their request ends, so the console repeats them.

import type { Session } from "../api";
import { COMMENT_OR_QUOTE, type Range } from "./script";

/** A `${variable}`, and the text that the server puts in its place. */
export interface Substitution extends Range {
  value: string;
}

const keyOf = (values: Record<string, string>, name: string): string | undefined =>
  Object.keys(values).find((key) => key.toUpperCase() === name.toUpperCase());

/** As `substitute` in crates/sql makes them. */
export function substitutionsOf(text: string, { sessionVariables }: Session): Substitution[] {
  const regions = [...text.matchAll(COMMENT_OR_QUOTE)];
  return [...text.matchAll(/(\$?)\$\{([\p{L}\p{N}_]*)\}/gu)].flatMap(({ 0: written, 1: escape, 2: name, index }) => {
    const opening = regions.find((region) => region.index < index && index < region.index + region[0].length)?.[0][0];
    const [place, key] = [{ from: index, to: index + written.length }, keyOf(sessionVariables, name)];
    if (opening === "-" || opening === "/") return [];
    if (escape) return { ...place, value: written.slice(1) };
    if (key === undefined) return [];
    const value = sessionVariables[key];
    if (opening) return { ...place, value: value.replaceAll(opening, opening.repeat(2)) };
    return { ...place, value: text[index - 1] === "-" && value.startsWith("-") ? ` ${value}` : value };
  });
}

export function substituted(text: string, session: Session): string {
  return substitutionsOf(text, session).reduceRight(
    (result, { from, to, value }) => result.slice(0, from) + value + result.slice(to),
    text,
  );
}

/** Carries out a `SET`, `UNSET`, `DEFINE` or `UNDEFINE`. */
export function applyToSession(statement: string, session: Session): void {
  const tokens = substituted(statement, session).match(/--.*|\/\*[^]*?\*\/|'(?:[^']|'')*'|[\p{L}\p{N}_]+/gu) ?? [];
  const words = tokens
    .filter((token) => !/^[-/]/.test(token))
    .map((token) => token.replace(/^'|'$/g, "").replaceAll("''", "'"));
  if (words.length < 2) return;
  const [verb, name, value] = words;
  const values = /SET$/i.test(verb) ? session.properties : session.sessionVariables;
  const known = keyOf(values, name);
  if (known) Reflect.deleteProperty(values, known);
  if (!/^UN/i.test(verb) && words.length > 2) values[name] = value;
}
