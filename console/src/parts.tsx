// Small pieces that several pages show.

import type { ComponentChildren, VNode } from "preact";
import { isLost } from "./api";
import { link } from "./route";

export function Empty({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

export const EditorLink = (): VNode => <a href={link("editor")}>editor</a>;

/** A lost connection has its own banner. */
export function Problem({ error }: { error?: Error | string }): VNode | null {
  if (!error || isLost(error)) return null;
  return (
    <pre class="problem" role="alert">
      {typeof error === "string" ? error : error.message}
    </pre>
  );
}

export const State = ({ name }: { name: string }): VNode => <span class={`state ${name.toLowerCase()}`}>{name}</span>;

/** Says why a query's first results may look too small. */
export function FromLatest({ sources = [] }: { sources?: string[] }): VNode | null {
  if (sources.length === 0) return null;
  return (
    <p class="note">
      The query began at the latest record of {sources.join(" and ")}, and leaves out the earlier ones. A query that is
      started with “From earliest” reads them.
    </p>
  );
}

export function Table({ titles, rows }: { titles: string[]; rows: ComponentChildren[][] }): VNode {
  return (
    <table>
      <thead>
        <tr>
          {titles.map((title) => (
            <th scope="col">{title}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((cells) => (
          <tr>
            {cells.map((cell) => (
              <td>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
