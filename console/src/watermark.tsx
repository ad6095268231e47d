// How far in event time a query has come, and which queries it waits for.

import type { VNode } from "preact";
import type { Query } from "./describe";
import { link } from "./route";
import { timeText } from "./text";

export function Watermark({ query }: { query: Query }): VNode | null {
  const tasks = query.hosts.flatMap((host) => host.tasks).filter((task) => task.role === "ACTIVE");
  const times = tasks.flatMap((task) => task.watermark ?? []);
  const holders = [...new Set(tasks.flatMap((task) => task.heldBackBy ?? []))].sort();
  if (times.length === 0 && holders.length === 0) return null;
  return (
    <p class={holders.length > 0 ? "watermark note" : "watermark muted"}>
      {rangeOf(times)}
      {holders.map((id, at) => (
        <>
          {at === 0 ? ", held back by " : " and "}
          <a href={link("flow", { query: id })}>{id}</a>
        </>
      ))}
    </p>
  );
}

function rangeOf(times: number[]): string {
  if (times.length === 0) return "No watermark yet";
  const [lowest, highest] = [Math.min(...times), Math.max(...times)].map(timeText);
  return lowest === highest ? `Watermark ${lowest}` : `Watermark ${lowest} to ${highest}`;
}
