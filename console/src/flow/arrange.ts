// Chooses the drawing that shows the most of a graph at a size that can be read.

import { folded, scaleToFit } from "./fold";
import type { Graph } from "./graph";
import { type Layout, type Size, layOut } from "./layout";

/** A graph that would have to be smaller than this to fit opens at its beginning instead. */
export const LEAST_SCALE = 0.6;
/** No screen holds more, so such a service is drawn from left to right, and reads as a list. */
const MANY_NODES = 120;

export interface Arrangement {
  layout: Layout;
  showsTypes: boolean;
}

/** Shows types if there is room for them, unless the user has said. */
export function arrangeService(graph: Graph, room: Size, wantsTypes?: boolean): Arrangement {
  const fits = (layout: Layout): boolean => scaleToFit(layout, room) >= LEAST_SCALE;
  const arrange = (showsTypes: boolean): Arrangement => {
    if (graph.nodes.length > MANY_NODES) return { layout: layOut(graph, showsTypes, "LR"), showsTypes };
    const tall = layOut(graph, showsTypes, "TB");
    if (fits(tall)) return { layout: tall, showsTypes };
    const [columns, wide] = [folded(tall, room), layOut(graph, showsTypes, "LR")];
    return { layout: scaleToFit(wide, room) > scaleToFit(columns, room) ? wide : columns, showsTypes };
  };
  if (wantsTypes !== undefined || graph.nodes.length > MANY_NODES) return arrange(wantsTypes ?? false);
  const typed = arrange(true);
  return fits(typed.layout) ? typed : arrange(false);
}

export function arrangeQuery(graph: Graph, showsTypes = true): Arrangement {
  return { layout: layOut(graph, showsTypes, "TB"), showsTypes };
}
