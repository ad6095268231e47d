// One run of a script, and what became of each statement.

import { ApiError, type Entity, type Session, exchange, isLost, messageOf } from "../api";
import { OpenQuery } from "../results/open_query";
import { placeOf } from "./error_place";
import { type Range, type Statement, inPlace } from "./script";
import { applyToSession, substituted } from "./session";

export interface Step extends Statement {
  /** `skipped` is a change that an earlier run made, or may have made. */
  state: "waiting" | "running" | "done" | "failed" | "not run" | "unknown" | "skipped";
  entity?: Entity;
  query?: OpenQuery;
  problem?: string;
  /** Its text with the variables replaced, which tells whether another statement does the same. */
  effect: string;
}

export class Run {
  readonly steps: Step[];
  /** Where the script is wrong. */
  fault?: { place: Range; message: string };
  private readonly abort = new AbortController();

  constructor(
    readonly script: string,
    statements: Statement[],
    private readonly session: Session,
  ) {
    const expected = structuredClone(session);
    this.steps = statements.map((statement) => {
      const effect = substituted(statement.text, expected).replace(/\s*;$/, "");
      if (statement.kind === "setting") applyToSession(statement.text, expected);
      return { ...statement, state: "waiting", effect };
    });
  }

  /** A request is under way that may change something. */
  get isBusy(): boolean {
    return this.steps.some(({ state, kind }) => state === "running" && kind !== "query");
  }

  /** The effects that runs left behind when they broke off: `earlier`, as this run adds to them or settles them. */
  leftBehind(earlier: string[]): string[] {
    const made = this.steps
      .filter(({ kind, state }) => kind === "change" && ["done", "unknown", "skipped"].includes(state))
      .map(({ effect }) => effect);
    const hasBrokenOff = this.steps.some(({ state }) => ["failed", "unknown", "not run", "waiting"].includes(state));
    return [...earlier.filter((effect) => !made.includes(effect)), ...(hasBrokenOff ? made : [])];
  }

  /** The steps that would have one of `effects` again. */
  repeatsOf(effects: string[]): Step[] {
    const left = [...effects];
    return this.steps.filter(({ effect }) => {
      const at = left.indexOf(effect);
      return at >= 0 && left.splice(at, 1).length > 0;
    });
  }

  stop(): void {
    this.abort.abort();
    for (const { query } of this.steps) query?.stop();
  }

  async carryOut(skipped: Step[], onChange: () => void): Promise<void> {
    for (const step of skipped) step.state = "skipped";
    for (const steps of requestsOf(this.steps.filter(({ state }) => state === "waiting"))) {
      if (this.abort.signal.aborted) break;
      for (const step of steps) step.state = "running";
      const ended = steps[0].kind === "query" ? this.ask(steps[0]) : this.execute(steps);
      onChange();
      if (!(await ended)) break;
    }
    for (const step of this.steps) if (step.state === "waiting") step.state = "not run";
    onChange();
  }

  /** True if the script goes on. */
  private async ask(step: Step): Promise<boolean> {
    const query = (step.query = new OpenQuery(inPlace(this.script, [step]), structuredClone(this.session)));
    await query.ended;
    step.state = query.state === "Failed" ? "failed" : "done";
    if (query.state === "Failed" && query.columns.length === 0) {
      step.query = undefined;
      this.blame(step, query.problem ?? "", query.isLost ? undefined : this.session);
    }
    return query.state === "Finished";
  }

  private async execute(steps: Step[]): Promise<boolean> {
    const before = structuredClone(this.session);
    const complete = (entities: Entity[]): void =>
      entities.forEach((entity, at) => {
        Object.assign(steps[at], { state: "done", entity });
        if (steps[at].kind === "setting") applyToSession(steps[at].text, this.session);
      });
    try {
      const body = { ksql: inPlace(this.script, steps), ...before, everyEntity: true };
      complete(await exchange<Entity[]>("ksql", body, this.abort.signal));
      return true;
    } catch (error) {
      if (!(error instanceof ApiError) || isLost(error)) {
        for (const step of steps) step.state = "unknown";
        steps[0].problem = "No reply came. Look at what has taken effect before you run this again.";
        return false;
      }
      const { entities = [], statementIndex } = error.refusal;
      for (const step of steps) step.state = "not run";
      complete(entities);
      const at = Math.min(statementIndex ?? 0, steps.length - 1);
      // A write that has timed out may still have reached the log.
      const isInDoubt = error.status >= 500 && steps[at].kind === "change" && at === entities.length;
      steps[at].state = isInDoubt ? "unknown" : "failed";
      // The server has followed these, even if it has only checked them.
      for (const { kind, text } of steps.slice(0, at)) if (kind === "setting") applyToSession(text, before);
      this.blame(steps[at], messageOf(error), statementIndex === undefined ? undefined : before);
      return false;
    }
  }

  /** `session` is the one in which the statement was read, if its text may be at fault. */
  private blame(step: Step, message: string, session?: Session): void {
    step.problem = message;
    if (session) this.fault = { place: placeOf(message, this.script, step, session), message };
  }
}

/** Each query alone, and the statements between them together, so that the server checks those before it runs one. */
function requestsOf(steps: Step[]): Step[][] {
  const requests: Step[][] = [];
  for (const step of steps) {
    const last = requests.at(-1);
    if (last && last[0].kind !== "query" && step.kind !== "query") last.push(step);
    else requests.push([step]);
  }
  return requests;
}
