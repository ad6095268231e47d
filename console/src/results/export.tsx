// Copy and download.

import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { copy, download } from "../save";
import { counted } from "../text";
import { CSV, type Format, JSON_ARRAY, TABBED } from "./formats";
import type { OpenQuery } from "./open_query";

interface Props {
  query: OpenQuery;
  /** The rows that the page has, the oldest first. */
  lines: () => string[];
  onProblem: (problem?: unknown) => void;
}

export function Export({ query, lines, onProblem }: Props): VNode {
  const [status, setStatus] = useState("");
  const reading = useRef<AbortController>(null);
  useEffect(() => () => reading.current?.abort(), []);

  async function give(format: Format, verb: string, deliver: (parts: Blob[]) => Promise<void> | void): Promise<void> {
    reading.current?.abort();
    const { signal } = (reading.current = new AbortController());
    // A blob may go to disk, where a string cannot.
    const parts = [new Blob([format.head(query.columns)])];
    let count = 0;
    onProblem(undefined);
    try {
      for await (const batch of query.isCut ? query.readAgain(signal) : [lines()]) {
        parts.push(new Blob(batch.map((line) => format.row(line, query.columns, count++ === 0))));
        setStatus(`Reading ${counted(count, "row")}…`);
      }
      await deliver([...parts, new Blob([format.tail])]);
      setStatus(`${verb} ${query.rows.hasForgotten ? "the last " : ""}${counted(count, "row")}`);
    } catch (error) {
      if (signal.aborted) return;
      setStatus("");
      onProblem(error);
    }
  }

  const toClipboard = async (parts: Blob[]): Promise<void> => copy(await new Blob(parts).text());
  const save = (format: Format, name: string): void => void give(format, "Saved", (parts) => download(name, parts));
  return (
    <>
      <span class="muted" aria-live="polite">
        {status}
      </span>
      <button onClick={() => void give(TABBED, "Copied", toClipboard)}>Copy</button>
      <button title="Download as CSV" onClick={() => save(CSV, "rows.csv")}>
        CSV
      </button>
      <button title="Download as JSON" onClick={() => save(JSON_ARRAY, "rows.json")}>
        JSON
      </button>
    </>
  );
}
