// One row, with the whole of each value.

import { stringify } from "lossless-json";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Problem } from "../parts";
import { useProblem } from "../problem";
import { copy } from "../save";
import { whole } from "../text";
import { type Column, shownText } from "./columns";
import { isDeletion, valuesOf } from "./rows";

interface Props {
  columns: Column[];
  /** As they were when it was opened. */
  lines: string[];
  first: number;
  onClose: () => void;
}

export function RowDialog({ columns, lines, first, onClose }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [number, setNumber] = useState(first);
  const [problem, setProblem] = useProblem();
  useLayoutEffect(() => {
    const element = dialog.current;
    if (!element) return;
    element.showModal();
    // Once its page is hidden, as it is when a login ends, it would still keep all input to itself.
    const observer = new ResizeObserver(() => {
      if (element.clientWidth === 0) element.close();
    });
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const move = (step: number): void => setNumber(Math.max(0, Math.min(lines.length - 1, number + step)));
  return (
    <dialog ref={dialog} aria-label="Row" onClose={onClose}>
      <div class="bar">
        <h2 class="grow">
          Row {whole(number + 1)} of {whole(lines.length)}
          {isDeletion(lines[number]) && ", deleted"}
        </h2>
        <button onClick={() => move(-1)}>Previous</button>
        <button onClick={() => move(1)}>Next</button>
        <button autofocus onClick={() => dialog.current?.close()}>
          Close
        </button>
      </div>
      <Problem error={problem} />
      {valuesOf(lines[number]).map((value, at) => {
        const { name, type, isTime } = columns[at];
        const text = typeof value === "string" ? value : (stringify(value, undefined, 2) ?? "");
        return (
          <section aria-label={name}>
            <h3>
              {name} <span class="muted">{type}</span>{" "}
              <button class="link" onClick={() => void copy(text).catch(setProblem)}>
                Copy
              </button>
            </h3>
            <pre class={value === null ? "null" : ""}>
              {isTime && value !== null ? `${shownText(value, columns[at])} (${text})` : text}
            </pre>
          </section>
        );
      })}
    </dialog>
  );
}
