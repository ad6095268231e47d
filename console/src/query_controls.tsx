import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { ksql, quoted } from "./api";
import { CallerContext } from "./caller";
import type { Query } from "./describe";
import { Problem } from "./parts";
import { useProblem } from "./problem";

interface Action {
  name: string;
  sql: string;
  /** Asked first, of what cannot be undone. */
  question?: string;
}

function actionsOf({ id, queryType, isPaused, hosts, backfill }: Query): Action[] {
  const terminate = {
    name: "Terminate",
    sql: `TERMINATE ${quoted(id)};`,
    question: `Terminate ${id}? It cannot be resumed.`,
  };
  if (queryType === "PUSH") return [terminate];
  const places = [...hosts, backfill].flatMap((part) => part?.stoppedAt ?? []);
  const skip = {
    name: "Skip the record",
    sql: `ALTER QUERY ${quoted(id)} SKIP;`,
    question: `Let ${id} go on without the record at ${places.join("; and at ")}? It will not be read again.`,
  };
  const cancel = {
    name: "Cancel the backfill",
    sql: `ALTER QUERY ${quoted(id)} CANCEL BACKFILL;`,
    question: `Discard the new version of ${id}? The running one goes on.`,
  };
  const verb = isPaused ? "Resume" : "Pause";
  return [
    ...(places.length > 0 ? [skip] : []),
    ...(backfill?.state === "BUILDING" ? [cancel] : []),
    { name: verb, sql: `${verb} ${quoted(id)};` },
    terminate,
  ];
}

/** Skip a record, cancel a backfill, pause, resume and terminate. */
export function QueryControls({ query, onChange }: { query: Query; onChange: () => void }): VNode {
  const { role } = useContext(CallerContext);
  const [problem, setProblem] = useProblem();

  function run({ name, sql, question }: Action): void {
    if (role !== "admin") {
      setProblem(`${name} needs the role admin, and you have the role ${role}.`);
    } else if (question === undefined || confirm(question)) {
      setProblem(undefined);
      ksql(sql).then(onChange, setProblem);
    }
  }

  return (
    <div class="controls">
      {actionsOf(query).map((action) => (
        <button
          // Pause and Resume are one button, so that it keeps the focus.
          key={action.question ? action.name : "pause"}
          aria-disabled={role !== "admin"}
          title={role === "admin" ? undefined : "Needs the role admin"}
          onClick={() => run(action)}
        >
          {action.name}
        </button>
      ))}
      <Problem error={problem} />
    </div>
  );
}
