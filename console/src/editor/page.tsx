// Write SQL, run it, and see what comes back.

import type { EditorView } from "@codemirror/view";
import type { VNode } from "preact";
import { useContext, useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Session, ksql } from "../api";
import { CallerContext } from "../caller";
import { describeSources } from "../describe";
import { Empty } from "../parts";
import { usePoll } from "../poll";
import { clipped, counted } from "../text";
import { type Actions, clearError, createEditor, markError, setText } from "./code_mirror";
import { keepDraft, storedDraft, storedHistory, withScript } from "./history";
import type { Names } from "./language";
import { Outcome } from "./outcome";
import { Run, type Step } from "./run";
import { statementsOf } from "./script";

const START = "auto.offset.reset";
/** The same script again within this time is a double click, or a key that is held down. */
const BOUNCE_MS = 700;
const EXAMPLE = `CREATE STREAM IF NOT EXISTS example_visits (visitor STRING KEY, page STRING)
  WITH (KAFKA_TOPIC='example_visits', VALUE_FORMAT='JSON', PARTITIONS=2);
-- Ten visits a second, until you drop example_visitors.
CREATE SOURCE CONNECTOR IF NOT EXISTS example_visitors WITH ('connector.class'='freshet.Generator',
  'quickstart'='clicks', 'topic'='example_visits');
SELECT page, COUNT(*) AS visits FROM example_visits GROUP BY page EMIT CHANGES;`;

async function loadNames(): Promise<Names> {
  const [sources, [{ functions }]] = await Promise.all([
    describeSources(),
    ksql<{ functions: { name: string }[] }>("SHOW FUNCTIONS;"),
  ]);
  return { sources, functions: functions.map(({ name }) => name) };
}

const focusOnce = (element: HTMLElement | null): void => element?.focus();

export function EditorPage({ isShown, isDark }: { isShown: boolean; isDark: boolean }): VNode {
  const host = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView>(null);
  const session = useRef<Session>({ properties: {}, sessionVariables: {} }).current;
  const user = useContext(CallerContext).name;
  const latestRun = useRef<Run>(null);
  const leftEarlier = useRef<string[]>([]);
  const leftBehind = (): string[] => latestRun.current?.leftBehind(leftEarlier.current) ?? [];
  const lastAsked = useRef({ sql: "", at: 0 });
  const recalled = useRef(0);
  const [held, setHeld] = useState<{ run: Run; repeats: Step[] }>();
  const [history, setHistory] = useState(() => storedHistory(user));
  const [, setPaints] = useState(0);
  const repaint = (): void => setPaints((count) => count + 1);
  const names = usePoll(loadNames, 30_000);

  function ask(view: EditorView): void {
    const [script, selection] = [view.state.doc.toString(), view.state.selection.main];
    const statements = statementsOf(script).filter(
      ({ from, to }) => selection.empty || (from < selection.to && to > selection.from),
    );
    const [before, now] = [
      lastAsked.current,
      { sql: statements.map(({ text }) => text).join(), at: performance.now() },
    ];
    lastAsked.current = now;
    const isBounce = now.sql === before.sql && now.at - before.at < BOUNCE_MS;
    if (statements.length === 0 || isBounce || latestRun.current?.isBusy) return;
    const run = new Run(script, statements, session);
    const repeats = run.repeatsOf(leftBehind());
    if (repeats.length > 0) setHeld({ run, repeats });
    else void begin(run, []);
  }

  async function begin(run: Run, skipped: Step[]): Promise<void> {
    const view = editor.current;
    if (!view) return;
    leftEarlier.current = leftBehind();
    latestRun.current?.stop();
    latestRun.current = run;
    recalled.current = 0;
    setHeld(undefined);
    setHistory(withScript(user, history, run.script));
    clearError(view);
    if (held) view.focus();
    await run.carryOut(skipped, () => {
      repaint();
      if (!run.isBusy) names.refresh();
    });
    if (run.fault && view.state.doc.toString() === run.script) markError(view, run.fault.place, run.fault.message);
  }

  const put = (text: string): void => {
    if (editor.current) setText(editor.current, text);
  };
  const actions: Actions = {
    run: () => {
      if (editor.current) ask(editor.current);
    },
    recall: (step) => {
      const isRecalled = editor.current?.state.doc.toString() === history.at(recalled.current);
      const wanted = isRecalled ? recalled.current + step : 0;
      if (wanted >= 0 && wanted < history.length) put(history[(recalled.current = wanted)]);
    },
    names: () => names.value ?? { sources: [], functions: [] },
    onChange: (text) => {
      keepDraft(user, text);
      setHeld(undefined);
    },
  };
  // The editor outlives each rendering, and so each set of actions.
  const latest = useRef(actions);
  latest.current = actions;
  useLayoutEffect(() => {
    if (!host.current) return;
    editor.current = createEditor(host.current, storedDraft(user), {
      run: () => latest.current.run(),
      recall: (step) => latest.current.recall(step),
      names: () => latest.current.names(),
      onChange: (text) => latest.current.onChange(text),
    });
    editor.current.focus();
    return () => {
      latestRun.current?.stop();
      editor.current?.destroy();
    };
  }, []);
  useEffect(() => {
    if (isShown) names.refresh();
  }, [isShown]);

  const startKeys = Object.keys(session.properties).filter((name) => name.endsWith(START));
  const setStart = (start: string): void => {
    startKeys.forEach((name) => Reflect.deleteProperty(session.properties, name));
    if (start) session.properties[START] = start;
    repaint();
  };
  const run = latestRun.current;
  return (
    <section class="page scrolling" hidden={!isShown} aria-label="Editor">
      <div class="editor" ref={host} />
      <div class="bar">
        <button
          class="primary"
          aria-disabled={run?.isBusy}
          onClick={({ detail: clicks }) => {
            if (clicks < 2) actions.run();
          }}
        >
          Run
        </button>
        {run?.isBusy && <button onClick={() => run.stop()}>Stop waiting</button>}
        <span class="muted grow">
          <span class="advice">
            <kbd>Ctrl</kbd> + <kbd>Enter</kbd> runs the script, or the selected statements. <kbd>Tab</kbd> completes.
          </span>
        </span>
        <select
          aria-label="Start from"
          value={startKeys.map((name) => session.properties[name].toLowerCase()).at(-1) ?? ""}
          onChange={(event) => setStart(event.currentTarget.value)}
        >
          <option value="">From the server’s default</option>
          <option value="latest">From latest</option>
          <option value="earliest">From earliest</option>
        </select>
        <select
          aria-label="History"
          class="history"
          value=""
          disabled={history.length === 0}
          onChange={(event) => {
            put(history[Number(event.currentTarget.value)]);
            event.currentTarget.value = "";
          }}
        >
          <option value="" hidden>
            History
          </option>
          {history.map((script, at) => (
            <option value={at}>{clipped(script.replace(/\s+/g, " "), 100)}</option>
          ))}
        </select>
      </div>
      {held && (
        <div class="note bar" role="alertdialog" aria-label="Run again?">
          <span>
            An earlier run broke off, but {counted(held.repeats.length, "statement")} of this script took effect, or may
            have.
          </span>
          <button class="primary" ref={focusOnce} onClick={() => void begin(held.run, held.repeats)}>
            Run the rest
          </button>
          <button onClick={() => void begin(held.run, [])}>Run all again</button>
        </div>
      )}
      {!run && (
        <Empty title="Results appear here">
          Write SQL above, or{" "}
          <button class="link" onClick={() => put(EXAMPLE)}>
            start from an example
          </button>
          .
        </Empty>
      )}
      {run && <Outcome key={run} run={run} isDark={isDark} />}
    </section>
  );
}
