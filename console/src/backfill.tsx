// How far the new version of a query has come.

import type { VNode } from "preact";
import type { Backfill } from "./describe";
import { counted, whole } from "./text";

export function BackfillProgress({ backfill }: { backfill: Backfill | undefined }): VNode | null {
  if (backfill === undefined) return null;
  const [read, left] = [backfill.recordsRead ?? 0, backfill.recordsLeft ?? 0];
  return (
    <div role="group" aria-label="Backfill">
      <p>
        <progress aria-label="Records read" value={read} max={Math.max(read + left, 1)} />{" "}
        <strong>{summaryOf(backfill)}</strong>
      </p>
      {backfill.state === "BUILDING" && <pre>{backfill.statement}</pre>}
      {backfill.error !== null && <p class="note">{backfill.error}</p>}
    </div>
  );
}

function summaryOf({ state, recordsRead: read, recordsLeft: left, secondsLeft, error }: Backfill): string {
  if (error !== null) return "The backfill is held up by a failure";
  if (state === "SWAPPING") return "Swapping the versions";
  if (read === null || left === null) return "Starting a new version";
  const time = secondsLeft === null ? "" : `, about ${lengthOf(secondsLeft)} left`;
  return `Building a new version: ${whole(read)} of ${counted(read + left, "record")}${time}`;
}

function lengthOf(seconds: number): string {
  if (seconds < 120) return counted(seconds, "second");
  return seconds < 7200 ? counted(Math.round(seconds / 60), "minute") : counted(Math.round(seconds / 3600), "hour");
}
