// What became of each statement of a run, and the rows of one of its queries.

import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Problem, State } from "../parts";
import { ResultView } from "../results/view";
import { clipped, counted } from "../text";
import { Reply } from "./reply";
import type { Run, Step } from "./run";

function summaryOf(steps: Step[]): string {
  if (steps.every(({ state }) => state === "done")) return `Ran ${counted(steps.length, "statement")}.`;
  const states = [...new Set(steps.map(({ state }) => state))];
  return states.map((wanted) => `${steps.filter(({ state }) => state === wanted).length} ${wanted}`).join(", ");
}

export function Outcome({ run: { steps }, isDark }: { run: Run; isDark: boolean }): VNode {
  const list = useRef<HTMLOListElement>(null);
  const [chosen, setChosen] = useState<Step>();
  const troubled = steps.find(({ problem }) => problem);
  const latest = troubled ?? steps.findLast(({ query, entity }) => query ?? entity);
  const query = (chosen ?? latest)?.query;
  useLayoutEffect(() => {
    const item = latest && list.current?.children.item(steps.indexOf(latest));
    if (item instanceof HTMLElement) list.current?.scrollTo({ top: item.offsetTop });
  }, [latest]);
  const isOnlyRows = steps.length === 1 && query;
  return (
    <>
      {!isOnlyRows && (
        <>
          <p class="muted summary" role="status">
            {summaryOf(steps)}
          </p>
          <ol class={query ? "steps scrolling brief" : "steps scrolling"} aria-label="Statements" ref={list}>
            {steps.map((step) => (
              <li>
                <div class="bar">
                  <State name={step.state} />
                  <code class="grow">
                    {clipped((step.entity?.statementText ?? step.text).replace(/\s+/g, " "), 200)}
                  </code>
                  {step.query &&
                    (step.query === query ? (
                      <span class="muted">shown below</span>
                    ) : (
                      <button class="link" onClick={() => setChosen(step)}>
                        Show its rows
                      </button>
                    ))}
                </div>
                <Problem error={step.problem} />
                {step.entity && <Reply entity={step.entity} />}
              </li>
            ))}
          </ol>
        </>
      )}
      {query && <ResultView key={query} query={query} isDark={isDark} />}
    </>
  );
}
