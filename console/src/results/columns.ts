// A result's columns, and how their values are shown.

import { codeOf } from "../editor/script";
import { cellText, numberOf } from "./rows";

export interface Column {
  name: string;
  type: string;
  /** It is a window's bound or a row's time, in milliseconds. */
  isTime?: boolean;
}

/** After a join, each has its source's alias before it. */
const TIME_NAME = /(^|_)(WINDOWSTART|WINDOWEND|ROWTIME)$/;
const TIME_ALIAS = /(?:\bSELECT|,)\s*(?:\w+\.)?(?:WINDOWSTART|WINDOWEND|ROWTIME)\s+(?:AS\s+)?(\w+)/gi;

export function columnsOf(names: string[], types: string[], sql: string): Column[] {
  const aliases = [...codeOf(sql).matchAll(TIME_ALIAS)].map((found) => found[1].toUpperCase());
  return names.map((name, at) => ({
    name,
    type: types[at],
    isTime: types[at] === "BIGINT" && (TIME_NAME.test(name) || aliases.includes(name)),
  }));
}

export function shownText(value: unknown, { isTime }: Column): string {
  const time = isTime ? new Date(numberOf(value) ?? NaN) : undefined;
  return time && !isNaN(time.getTime()) ? time.toISOString() : cellText(value);
}
