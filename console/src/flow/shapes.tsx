// How a node and an edge are drawn.

import type { VNode } from "preact";
import { compact, counted } from "../text";
import { type GraphEdge, type GraphNode, lossesOf } from "./graph";
import { BADGE_HEIGHT, LINE_HEIGHT, type Layout } from "./layout";

const CORNERS = { topic: 2, stream: 18, table: 6, query: 8, step: 8, store: 14 };

/** `figure` writes the count. */
export function trafficOf({ kind, rows, perSecond, failing }: GraphEdge, figure = compact): string {
  if (kind === "dead-letters") return rows === undefined ? "dead letters" : counted(rows, "dead letter");
  if (kind !== "rows") return kind;
  if (failing) return "query is failing";
  if (rows === undefined) return "not read";
  return `${perSecond === undefined ? "…" : compact(perSecond)}/s · ${figure(rows)} ${rows === 1 ? "row" : "rows"}`;
}

interface NodeProps {
  node: GraphNode;
  box: Layout["nodes"][number];
  isChosen: boolean;
  onChoose: () => void;
  onOpen: () => void;
  onFocus: () => void;
}

export function NodeShape({ node, box, isChosen, onChoose, onOpen, onFocus }: NodeProps): VNode {
  const losses = lossesOf(node);
  const figures = [
    node.state?.toLowerCase(),
    node.state === "ERROR" && node.paused && "paused",
    node.lag !== undefined && `lag ${compact(node.lag)}`,
  ]
    .filter(Boolean)
    .join(" · ");
  const lineAt = (number: number): number => 19 + (number + 1) * LINE_HEIGHT;
  const onKeyDown = ({ key }: KeyboardEvent): void => {
    if (key === "Enter") onOpen();
    if (key === " ") onChoose();
  };
  return (
    <g
      class={`node ${node.kind} ${node.state?.toLowerCase() ?? ""}`}
      transform={`translate(${box.x} ${box.y})`}
      tabindex={0}
      role="button"
      aria-label={`${node.kind} ${node.name}`}
      aria-pressed={isChosen}
      onClick={onChoose}
      onDblClick={onOpen}
      onKeyDown={onKeyDown}
      onFocus={onFocus}
    >
      <title>{`${node.name}\n${node.error ?? node.detail}`}</title>
      <rect width={box.width} height={box.height} rx={CORNERS[node.kind]} />
      <text class="name" x={box.width / 2} y={19}>
        {box.name}
      </text>
      {box.lines.map((line, at) => (
        <text x={box.width / 2} y={lineAt(at)}>
          {line}
        </text>
      ))}
      {figures && (
        <text class="figures" x={box.width / 2} y={lineAt(box.lines.length)}>
          {figures}
        </text>
      )}
      {losses.map((text, at) => (
        <g class="drops" transform={`translate(0 ${box.height - 2 - (losses.length - at) * BADGE_HEIGHT})`}>
          <rect x={8} width={box.width - 16} height={BADGE_HEIGHT - 2} rx={8} />
          <text x={box.width / 2} y={12}>
            {text}
          </text>
        </g>
      ))}
    </g>
  );
}

export function EdgeLine({ edge, path }: { edge: GraphEdge; path: string }): VNode {
  return (
    <path
      class={`edge ${edge.kind} ${edge.perSecond ? "busy" : ""}`}
      d={path}
      marker-end={edge.perSecond ? "url(#busy-arrow)" : "url(#arrow)"}
    />
  );
}

export function EdgeLabel({ edge, box }: { edge: GraphEdge; box: Layout["edges"][number] }): VNode {
  return (
    <g class={`label ${edge.perSecond ? "busy" : ""}`} transform={`translate(${box.x} ${box.y})`}>
      {edge.key && <title>{`key: ${edge.key.join(", ")}\nvalue: ${edge.value?.join(", ") ?? ""}`}</title>}
      <rect width={box.width} height={box.height} rx={4} />
      <text class="traffic" x={box.width / 2} y={LINE_HEIGHT - 1}>
        {trafficOf(edge)}
      </text>
      {box.lines.map((line, at) => (
        <text x={6} y={(at + 2) * LINE_HEIGHT - 1}>
          {line}
        </text>
      ))}
    </g>
  );
}
