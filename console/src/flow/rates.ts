// Rates, from the counts in successive answers.

import { get } from "../api";
import { Rate } from "../rate";
import { type Graph, shapeOf } from "./graph";

/** Each call gives the graph, with rates since the earlier calls. */
export function graphReader(path: string): () => Promise<Graph> {
  let basis = "";
  let rates: Rate[] = [];
  return async () => {
    const graph = await get<Graph>(path);
    // A server that comes back brings its counts with it, all at once.
    const present = shapeOf(graph) + String(graph.countedOn);
    if (present !== basis) [basis, rates] = [present, graph.edges.map(() => new Rate())];
    graph.edges.forEach((edge, id) => {
      rates[id].note(edge.rows);
      edge.perSecond = rates[id].perSecond;
    });
    // The count from a topic is that of whichever query has read the most, so it may stand still or jump.
    for (const edge of graph.edges) {
      if (graph.nodes[edge.from].kind !== "topic" || !["stream", "table"].includes(graph.nodes[edge.to].kind)) continue;
      const reads = graph.edges.filter(({ from, to }) => from === edge.to && graph.nodes[to].kind === "query");
      const known = reads.flatMap(({ perSecond }) => perSecond ?? []);
      edge.perSecond = known.length > 0 ? Math.max(...known) : undefined;
    }
    return graph;
  };
}
