// Cuts a tall drawing into columns that stand side by side, as a newspaper's do.

import type { Point } from "@dagrejs/dagre";
import type { Box, Layout, Size } from "./layout";

const MAX_COLUMNS = 8;
/** More edges from one column to the next would be hard to follow. */
const MAX_CROSSINGS = 3;
const [GUTTER, MARGIN, CORNER] = [40, 34, 16];

export const scaleToFit = (drawing: Size, room: Size): number =>
  Math.min(room.width / drawing.width, room.height / drawing.height);

/** The heights at which nothing but a few edges would be cut. */
function seamsOf({ nodes, edges }: Layout): number[] {
  const isClear = (y: number): boolean => [...nodes, ...edges].every((box) => y <= box.y || y >= box.y + box.height);
  const crossings = (y: number): number =>
    edges.filter(({ points }) => points.some((point) => point.y < y) && points.some((point) => point.y >= y)).length;
  return [...new Set(edges.map(({ y }) => y - 1))].filter((y) => isClear(y) && crossings(y) <= MAX_CROSSINGS);
}

function cut(layout: Layout, seams: number[]): Layout {
  const tops = [0, ...seams];
  const columnOf = ({ y }: Point): number => tops.findLastIndex((top) => top <= y);
  const bends = layout.edges.flatMap(({ points }) => points.map((point) => ({ ...point, width: 0, height: 0 })));
  const boxes: Box[] = [...layout.nodes, ...layout.edges, ...bends];
  let width = 0;
  const columns = tops.map((top, at) => {
    const own = boxes.filter((box) => columnOf(box) === at);
    const [left, right] = [Math.min(...own.map(({ x }) => x)), Math.max(...own.map((box) => box.x + box.width))];
    const [dx, dy] = [width + GUTTER / 2 - left, MARGIN - top];
    width += right - left + GUTTER;
    return { dx, dy, end: width, bottom: (seams.at(at) ?? layout.height) + dy + MARGIN };
  });
  const moved = <T extends Point>(item: T): T => {
    const { dx, dy } = columns[columnOf(item)];
    return { ...item, x: item.x + dx, y: item.y + dy };
  };
  /** Down out of one column, up the gutter, and down into the next. */
  const detour = (from: Point, to: Point): Point[] => {
    if (columnOf(from) === columnOf(to)) return [];
    if (columnOf(from) > columnOf(to)) return detour(to, from).reverse();
    const { end, bottom } = columns[columnOf(from)];
    const [low, high] = [bottom - CORNER / 2, CORNER / 2];
    return [
      { x: moved(from).x, y: low },
      { x: end - CORNER, y: low },
      { x: end, y: low },
      { x: end, y: low - CORNER },
      { x: end, y: high + CORNER },
      { x: end, y: high },
      { x: end + CORNER, y: high },
      { x: moved(to).x, y: high },
    ];
  };
  return {
    width,
    height: Math.max(...columns.map(({ bottom }) => bottom)),
    nodes: layout.nodes.map(moved),
    edges: layout.edges.map((edge) => ({
      ...moved(edge),
      points: edge.points.flatMap((point, at) => [...(at > 0 ? detour(edge.points[at - 1], point) : []), moved(point)]),
    })),
    stages: [],
  };
}

/** In as many columns as let it be the largest in `room`, which may be one. It must have no stages. */
export function folded(layout: Layout, room: Size): Layout {
  const seams = seamsOf(layout);
  const nearest = (y: number): number => seams.reduce((a, b) => (Math.abs(b - y) < Math.abs(a - y) ? b : a));
  let best = layout;
  for (let count = 2; count <= Math.min(MAX_COLUMNS, seams.length + 1); count++) {
    const chosen = Array.from({ length: count - 1 }, (_, at) => nearest((layout.height * (at + 1)) / count));
    const candidate = cut(layout, [...new Set(chosen)]);
    if (Math.min(1, scaleToFit(candidate, room)) > scaleToFit(best, room)) best = candidate;
  }
  return best;
}
