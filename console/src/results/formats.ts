// Rows as the text of a file. The CSV is that of `freshet cli`.

import { isLosslessNumber, stringify } from "lossless-json";
import Papa from "papaparse";
import type { Column } from "./columns";
import { cellText, isDeletion, valuesOf } from "./rows";

const TOMBSTONE = "<TOMBSTONE>";
/** Text that only looks guarded gets an apostrophe too, so that a program can take it off again. */
const FORMULA = /^'*[=+\-@\t\r]/;

export interface Format {
  head: (columns: Column[]) => string;
  row: (line: string, columns: Column[], isFirst: boolean) => string;
  tail: string;
}

/** Text is always in quotes, which tells it apart from NULL: an empty field without them. */
function delimited(delimiter: string): Format {
  const quotes = (field: unknown): boolean => typeof field === "string";
  // Papa Parse's own guard would make text of a negative number too.
  const guarded = (field: unknown): unknown => (typeof field === "string" && FORMULA.test(field) ? `'${field}` : field);
  const record = (fields: unknown[]): string => `${Papa.unparse([fields.map(guarded)], { delimiter, quotes })}\n`;
  const field = (value: unknown): unknown =>
    isLosslessNumber(value) || typeof value === "boolean" ? value : cellText(value);
  return {
    head: (columns) => record(columns.map(({ name }) => name)),
    row: (line) => {
      const absent = isDeletion(line) ? { toString: () => TOMBSTONE } : null;
      return record(valuesOf(line).map((value) => (value === null ? absent : field(value))));
    },
    tail: "",
  };
}

export const CSV = delimited(",");
/** What a spreadsheet takes from the clipboard. */
export const TABBED = delimited("\t");

export const JSON_ARRAY: Format = {
  head: () => "[",
  row: (line, columns, isFirst) => {
    // Not through an object, which would reorder names that are numbers.
    const fields = valuesOf(line).map((value, at) => `${JSON.stringify(columns[at].name)}:${stringify(value) ?? ""}`);
    if (isDeletion(line)) fields.push(`"${TOMBSTONE}":true`);
    return `${isFirst ? "" : ","}\n{${fields.join(",")}}`;
  },
  tail: "\n]\n",
};
