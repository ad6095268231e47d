// The server's graph: see crates/plan/src/graph.

import { compact } from "../text";

export interface GraphNode {
  kind: "topic" | "stream" | "table" | "query" | "step" | "store";
  name: string;
  detail: string;
  stage?: number;
  keyColumns?: number[];
  state?: string;
  paused?: boolean;
  error?: string;
  lag?: number;
  drops?: Record<string, number>;
  failedExpressions?: number;
  unmatched?: number;
}

export interface GraphEdge {
  from: number;
  to: number;
  kind: "rows" | "reads" | "writes" | "dead-letters";
  key?: string[];
  value?: string[];
  rows?: number;
  failing?: boolean;
  /** Worked out here, from successive answers. */
  perSecond?: number;
}

export interface Graph {
  nodes: GraphNode[];
  edges: GraphEdge[];
  countedOn?: string[];
  fromLatest?: string[];
}

/** Of the service, or of one query. */
export function graphPath(query: string | null, view = "steps"): string {
  return `freshet/v1/graph${query === null ? "" : `?${new URLSearchParams({ query, view }).toString()}`}`;
}

/** The text of each of a node's badges. */
export function lossesOf({ drops = {}, unmatched = 0, failedExpressions = 0 }: GraphNode): string[] {
  const dropped = Object.values(drops).reduce((sum, count) => sum + count, 0);
  const counts = { dropped, unmatched, [`failed expression${failedExpressions === 1 ? "" : "s"}`]: failedExpressions };
  return Object.entries(counts).flatMap(([name, count]) => (count > 0 ? `${compact(count)} ${name}` : []));
}

/** The same for two graphs that differ only in their figures. */
export function shapeOf({ nodes, edges }: Graph): string {
  return JSON.stringify([
    nodes.map((node) => [node.kind, node.name, node.detail]),
    edges.map((edge) => [edge.from, edge.to, edge.key, edge.value]),
  ]);
}

/** The nodes whose names hold `text`, all that feeds them, and all that they feed. A whole name wins over parts. */
export function lineage(graph: Graph, text: string): Graph {
  const matching = (matches: (name: string) => boolean): number[] =>
    graph.nodes.flatMap((node, id) => (matches(node.name.toLowerCase()) ? id : []));
  const exact = matching((name) => name === text.toLowerCase());
  const found = exact.length > 0 ? exact : matching((name) => name.includes(text.toLowerCase()));
  const reach = (near: "from" | "to", far: "from" | "to"): number[] => {
    const reached = new Set(found);
    for (const id of reached) for (const edge of graph.edges) if (edge[near] === id) reached.add(edge[far]);
    return [...reached];
  };
  const kept = [...new Set([...reach("from", "to"), ...reach("to", "from")])].sort((a, b) => a - b);
  const edges = graph.edges.map((edge) => ({ ...edge, from: kept.indexOf(edge.from), to: kept.indexOf(edge.to) }));
  return { nodes: kept.map((id) => graph.nodes[id]), edges: edges.filter(({ from, to }) => from >= 0 && to >= 0) };
}
