// The service, or one query, as a graph with live rates.

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { ApiError, ksql, quoted } from "../api";
import { EditorLink, Empty, FromLatest, Problem } from "../parts";
import { usePoll } from "../poll";
import { useProblem } from "../problem";
import { link, useRoute } from "../route";
import { download } from "../save";
import { arrangeQuery, arrangeService } from "./arrange";
import { Canvas } from "./canvas";
import { NodeDetails, QueryDetails, linkOf } from "./details";
import { graphPath, lineage, lossesOf, shapeOf } from "./graph";
import { graphReader } from "./rates";

const EXPORTS = { Mermaid: "mmd", DOT: "dot", JSON: "json" };
/** What the page has around the canvas. */
const FRAME = { width: 32, height: 120 };

async function save(format: string, extension: string, query: string | null): Promise<void> {
  const [{ text }] = await ksql<{ text: string }>(`EXPLAIN (FORMAT ${format}) ${query === null ? "" : quoted(query)};`);
  download(`${query ?? "service"}.${extension}`, [text, "\n"]);
}

export function FlowPage(): VNode {
  const [, parameters] = useRoute();
  const [query, view] = [parameters.get("query"), parameters.get("view") === "stages" ? "stages" : "steps"];
  const path = graphPath(query, view);
  const { value: last, error } = usePoll(
    useMemo(() => graphReader(path), [path]),
    1000,
    path,
  );
  // The query has ended, and its last graph would look as if it ran.
  const whole = error instanceof ApiError && error.status === 404 ? undefined : last;
  const focus = parameters.get("focus") ?? "";
  const graph = useMemo(() => whole && (focus ? lineage(whole, focus) : whole), [whole, focus]);
  const [wantsTypes, setWantsTypes] = useState<boolean>();
  const [choice, setChoice] = useState<{ shape: string; id: number }>();
  const [problem, setProblem] = useProblem();

  const shape = graph ? shapeOf(graph) : "";
  const badges = graph?.nodes.map((node) => lossesOf(node).length).join();
  const { layout, showsTypes = wantsTypes ?? true } =
    useMemo(() => {
      if (!graph?.nodes.length) return undefined;
      const room = { width: innerWidth - FRAME.width, height: innerHeight - FRAME.height };
      return query === null ? arrangeService(graph, room, wantsTypes) : arrangeQuery(graph, wantsTypes);
    }, [shape, badges, wantsTypes]) ?? {};
  const chosen = choice?.shape === shape ? choice.id : undefined;
  const choose = (id: number): void => setChoice({ shape, id });
  const open = (id: number): void => {
    const address = graph && linkOf(graph.nodes[id]);
    if (address) location.assign(address);
    else choose(id);
  };
  const detailed =
    query ?? (chosen !== undefined && graph?.nodes[chosen].kind === "query" ? graph.nodes[chosen].name : null);
  return (
    <section class="page" aria-label="Flow">
      <div class="bar">
        {query === null ? (
          <input
            type="search"
            aria-label="Find"
            placeholder="Find a stream, table, topic or query"
            value={focus}
            onInput={(event) => location.replace(link("flow", { focus: event.currentTarget.value }))}
          />
        ) : (
          <>
            <h2>
              <a href={link("flow")}>Service</a> / {query}
            </h2>
            <nav class="switch" aria-label="View">
              <a href={link("flow", { query })} aria-current={view === "steps"}>
                Simple
              </a>
              <a href={link("flow", { query, view: "stages" })} aria-current={view === "stages"}>
                Detailed
              </a>
            </nav>
          </>
        )}
        <label class="grow">
          <input type="checkbox" checked={showsTypes} onChange={() => setWantsTypes(!showsTypes)} /> Types
        </label>
        <span class="muted">Export</span>
        {Object.entries(EXPORTS).map(([format, extension]) => (
          <button onClick={() => void save(format, extension, query).then(() => setProblem(undefined), setProblem)}>
            {format}
          </button>
        ))}
      </div>
      <Problem error={error} />
      <Problem error={problem} />
      <FromLatest sources={whole?.fromLatest} />
      {whole?.nodes.length === 0 && (
        <Empty title="Nothing flows yet">
          Create a stream and a query in the <EditorLink />, and they appear here.
        </Empty>
      )}
      {Boolean(whole?.nodes.length) && !layout && <Empty title="No name matches">Try a part of the name.</Empty>}
      {graph && layout && (
        <div class="split grow">
          <Canvas
            key={`${path} ${focus} ${String(showsTypes)} ${shape}`}
            graph={graph}
            layout={layout}
            chosen={chosen}
            onChoose={choose}
            onOpen={open}
          />
          {(chosen !== undefined || detailed !== null) && (
            <aside class="scrolling" aria-label="Details">
              {chosen !== undefined && <NodeDetails graph={graph} id={chosen} onClose={() => setChoice(undefined)} />}
              {detailed !== null && <QueryDetails id={detailed} />}
            </aside>
          )}
        </div>
      )}
    </section>
  );
}
