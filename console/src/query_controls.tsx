import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { ksql, quoted } from "./api";
import { CallerContext } from "./caller";
import type { Query } from "./describe";
import { Problem } from "./parts";
import { useProblem } from "./problem";

/** Pause, resume and terminate. */
export function QueryControls({ query, onChange }: { query: Query; onChange: () => void }): VNode {
  const { role } = useContext(CallerContext);
  const [problem, setProblem] = useProblem();

  function run(verb: string): void {
    if (role !== "admin") {
      setProblem(`${verb} needs the role admin, and you have the role ${role}.`);
    } else if (verb !== "Terminate" || confirm(`Terminate ${query.id}? It cannot be resumed.`)) {
      setProblem(undefined);
      ksql(`${verb} ${quoted(query.id)};`).then(onChange, setProblem);
    }
  }

  const verbs = [...(query.queryType === "PERSISTENT" ? [query.isPaused ? "Resume" : "Pause"] : []), "Terminate"];
  return (
    <div class="controls">
      {verbs.map((verb) => (
        <button
          aria-disabled={role !== "admin"}
          title={role === "admin" ? undefined : "Needs the role admin"}
          onClick={() => run(verb)}
        >
          {verb}
        </button>
      ))}
      <Problem error={problem} />
    </div>
  );
}
