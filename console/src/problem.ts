import { useEffect, useState } from "preact/hooks";
import { connection, isLost, messageOf } from "./api";

/** Why the user's last action failed. That the server did not answer is forgotten once it does. */
export function useProblem(): [string | undefined, (problem?: unknown) => void] {
  const [problem, setProblem] = useState<unknown>();
  useEffect(() => {
    if (!isLost(problem)) return;
    const forget = (): void => setProblem(undefined);
    connection.addEventListener("answer", forget);
    return () => connection.removeEventListener("answer", forget);
  }, [problem]);
  return [problem === undefined ? undefined : messageOf(problem), setProblem];
}
