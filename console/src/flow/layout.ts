// Where each node, edge and stage goes, and the text that fits in it.

import { Graph as Dagre, type EdgeLabel, type GraphLabel, type NodeLabel, type Point, layout } from "@dagrejs/dagre";
import { clipped } from "../text";
import { type Graph, type GraphEdge, type GraphNode, lossesOf } from "./graph";

/** As in style.css, whose font is monospaced. */
export const LINE_HEIGHT = 15;
export const BADGE_HEIGHT = 18;
const [NAME_CHARACTER, CHARACTER] = [7.9, 6.7];
const [LINE_CHARACTERS, MAX_LINES] = [38, 3];
const FIGURES_WIDTH = 128;

export interface Size {
  width: number;
  height: number;
}

/** `x` and `y` are its top left corner. */
export type Box = Point & Size;

export interface Layout extends Size {
  nodes: (Box & { name: string; lines: string[] })[];
  edges: (Box & { points: Point[]; lines: string[] })[];
  stages: (Box & { stage: number })[];
}

function wrapped(words: string[], indent = ""): string[] {
  const lines: string[] = [];
  for (const word of words) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + word.length < LINE_CHARACTERS) lines[lines.length - 1] += ` ${word}`;
    else lines.push(last === undefined ? word : indent + word);
  }
  const shown = lines.slice(0, MAX_LINES).map((line) => clipped(line, LINE_CHARACTERS + 8));
  return lines.length > MAX_LINES ? shown.with(-1, `${shown[MAX_LINES - 1]} …`) : shown;
}

function typeLines({ key, value }: GraphEdge): string[] {
  const side = (title: string, [first = "none", ...rest]: string[]): string[] =>
    wrapped(
      [`${title} ${first}`, ...rest].map((column, at) => (at < rest.length ? `${column},` : column)),
      " ".repeat(title.length + 1),
    );
  return key && value ? [...side("key  ", key), ...side("value", value)] : [];
}

function sized(node: GraphNode): { name: string; lines: string[]; width: number; height: number } {
  // Internal topics differ at their ends.
  const isLongTopic = node.kind === "topic" && node.name.length > 32;
  const name = isLongTopic ? `…${node.name.slice(-31)}` : clipped(node.name, 32);
  const detail =
    { step: node.detail, query: "query" }[node.kind as string] ?? [node.kind, node.detail].filter(Boolean).join(" · ");
  const lines = detail ? wrapped(detail.split(/\s+/)) : [];
  const hasFigures = node.kind === "query" || node.lag !== undefined;
  const badges = lossesOf(node).length;
  const text = Math.max(
    name.length * NAME_CHARACTER,
    hasFigures || badges > 0 ? 170 : 70,
    ...lines.map((line) => line.length * CHARACTER),
  );
  return {
    name,
    lines,
    width: text + 28,
    height: 28 + (lines.length + Number(hasFigures)) * LINE_HEIGHT + badges * BADGE_HEIGHT,
  };
}

function boxOf({ x = 0, y = 0, width = 0, height = 0 }: Partial<Box>): Box {
  return { x: x - width / 2, y: y - height / 2, width, height };
}

/** Rounds each corner off. */
export function pathOf(points: Point[]): string {
  const at = ({ x, y }: Point): string => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const halfway = (a: Point, b: Point): string => at({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const corners = points
    .slice(1, -1)
    .map((point, before) => `L${halfway(points[before], point)} Q${at(point)} ${halfway(point, points[before + 2])}`);
  return `M${at(points[0])} ${corners.join(" ")} L${at(points[points.length - 1])}`;
}

export function layOut(graph: Graph, showsTypes: boolean, direction: "TB" | "LR"): Layout {
  const dagre = new Dagre<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true, compound: true });
  dagre.setGraph({
    rankdir: direction,
    nodesep: direction === "TB" ? 30 : 14,
    ranksep: 30,
    edgesep: 16,
    marginx: 16,
    marginy: 16,
  });
  const nodes = graph.nodes.map(sized);
  nodes.forEach(({ width, height }, id) => dagre.setNode(`n${id}`, { width, height }));
  const stages = [...new Set(graph.nodes.flatMap((node) => node.stage ?? []))];
  stages.forEach((stage) => dagre.setNode(`stage${stage}`, { width: 0, height: 0 }));
  graph.nodes.forEach(({ stage }, id) => stage === undefined || dagre.setParent(`n${id}`, `stage${stage}`));

  const edges = graph.edges.map((edge, id) => {
    const lines = showsTypes ? typeLines(edge) : [];
    const figures = { rows: FIGURES_WIDTH, "dead-letters": FIGURES_WIDTH, reads: 42, writes: 42 }[edge.kind];
    const width = Math.max(figures, ...lines.map((line) => line.length * CHARACTER)) + 12;
    // A store goes after its step, whichever way their edges point.
    const isBackward =
      edge.kind === "reads" && graph.edges.some((other) => other.from === edge.to && other.to === edge.from);
    const [v, w] = isBackward ? [edge.to, edge.from] : [edge.from, edge.to];
    const handle = { v: `n${v}`, w: `n${w}`, name: `e${id}` };
    dagre.setEdge(handle, {
      width,
      height: (lines.length + 1) * LINE_HEIGHT + 6,
      labelpos: "c",
      weight: edge.kind === "rows" ? 3 : 1,
    });
    return { handle, lines, isBackward };
  });
  layout(dagre);

  return {
    width: dagre.graph().width ?? 0,
    height: dagre.graph().height ?? 0,
    nodes: nodes.map((node, id) => ({ ...node, ...boxOf(dagre.node(`n${id}`)) })),
    edges: edges.map(({ handle, lines, isBackward }) => {
      const { points = [], ...label } = dagre.edge(handle);
      return { ...boxOf(label), lines, points: isBackward ? points.toReversed() : points };
    }),
    stages: stages.map((stage) => ({ stage, ...boxOf(dagre.node(`stage${stage}`)) })),
  };
}
