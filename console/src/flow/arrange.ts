// Chooses the drawing that shows the most of a graph at a size that can be read.

import { folded, scaleToFit } from "./fold";
import type { Graph } from "./graph";
import { type Layout, type Size, layOut } from "./layout";

/** A graph that would have to be smaller than this to fit opens at its beginning instead. */
export const LEAST_SCALE = 0.6;
/** A service with more nodes that does not fit is drawn from left to right, so that it reads as a list. */
const MANY_NODES = 40;
/** No screen holds more, so it is not worth a try. */
const TOO_MANY_NODES = 120;

export interface Arrangement {
  layout: Layout;
  showsTypes: boolean;
}

/** Shows types if there is room for them, unless the user has said. */
export function arrangeService(graph: Graph, room: Size, wantsTypes?: boolean): Arrangement {
  const choices = wantsTypes === undefined ? [true, false] : [wantsTypes];
  for (const showsTypes of graph.nodes.length > TOO_MANY_NODES ? [] : choices) {
    const tall = layOut(graph, showsTypes, "TB");
    const layout = scaleToFit(tall, room) >= LEAST_SCALE ? tall : folded(tall, room);
    if (scaleToFit(layout, room) >= LEAST_SCALE) return { layout, showsTypes };
  }
  const showsTypes = wantsTypes ?? false;
  return { layout: layOut(graph, showsTypes, graph.nodes.length > MANY_NODES ? "LR" : "TB"), showsTypes };
}

export function arrangeQuery(graph: Graph, showsTypes = true): Arrangement {
  return { layout: layOut(graph, showsTypes, "TB"), showsTypes };
}
