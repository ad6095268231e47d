// A graph that can be panned and zoomed, with the mouse or the keyboard.

import { select } from "d3-selection";
import { type D3ZoomEvent, zoom, zoomIdentity } from "d3-zoom";
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { LEAST_SCALE } from "./arrange";
import { scaleToFit } from "./fold";
import type { Graph } from "./graph";
import { type Box, type Layout, pathOf } from "./layout";
import { EdgeLabel, EdgeLine, NodeShape } from "./shapes";

/** For a graph that is too large to open whole. */
const READABLE_SCALE = 0.8;
const PAN: Partial<Record<string, [number, number]>> = {
  ArrowLeft: [80, 0],
  ArrowRight: [-80, 0],
  ArrowUp: [0, 80],
  ArrowDown: [0, -80],
};

interface Props {
  graph: Graph;
  layout: Layout;
  chosen?: number;
  onChoose: (node: number) => void;
  onOpen: (node: number) => void;
}

export function Canvas({ graph, layout, chosen, onChoose, onOpen }: Props): VNode {
  const svg = useRef<SVGSVGElement>(null);
  const scene = useRef<SVGGElement>(null);
  const camera = useMemo(
    () =>
      zoom<SVGSVGElement, unknown>()
        .scaleExtent([0.02, 3])
        .on("zoom", ({ transform }: D3ZoomEvent<SVGSVGElement, unknown>) =>
          scene.current?.setAttribute("transform", transform.toString()),
        ),
    [],
  );

  function fit(isOpening = false): void {
    if (!svg.current) return;
    const { width, height } = svg.current.getBoundingClientRect();
    const whole = Math.min(1.15, scaleToFit(layout, { width, height }));
    const scale = isOpening && whole < LEAST_SCALE ? READABLE_SCALE : whole;
    const first = layout.nodes.reduce((a, b) => (b.x + b.y < a.x + a.y ? b : a));
    // Centred if it fits, and else as near to its first node as leaves no gap at an edge.
    const offset = (room: number, size: number, at: number): number =>
      size * scale <= room
        ? (room - size * scale) / 2
        : Math.max(room - size * scale, Math.min(0, room / 3 - at * scale));
    const place = zoomIdentity.translate(offset(width, layout.width, first.x), offset(height, layout.height, first.y));
    camera.transform(select(svg.current), place.scale(scale));
  }

  function magnify(factor: number): void {
    if (svg.current) camera.scaleBy(select(svg.current), factor);
  }

  function reveal(box: Box): void {
    const [frame, node] = [svg.current, document.activeElement].map((element) => element?.getBoundingClientRect());
    if (!svg.current || !frame || !node || !document.activeElement?.matches(":focus-visible")) return;
    if (node.left < frame.left || node.right > frame.right || node.top < frame.top || node.bottom > frame.bottom) {
      camera.translateTo(select(svg.current), box.x + box.width / 2, box.y + box.height / 2);
    }
  }

  function onKeyDown(event: KeyboardEvent): void {
    const pan = PAN[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (pan && svg.current) camera.translateBy(select(svg.current), ...pan);
    else if (["+", "=", "-"].includes(event.key)) magnify(event.key === "-" ? 0.8 : 1.25);
    else if (event.key === "0") fit();
    else return;
    event.preventDefault();
  }

  useLayoutEffect(() => {
    if (svg.current) select(svg.current).call(camera).on("dblclick.zoom", null);
    fit(true);
  }, []);

  return (
    <div class="canvas">
      <svg ref={svg} tabindex={0} role="group" aria-label="Graph" onKeyDown={onKeyDown}>
        <defs>
          {["arrow", "busy-arrow"].map((id) => (
            <marker
              id={id}
              viewBox="0 0 10 10"
              refX={9}
              refY={5}
              markerWidth={9}
              markerHeight={9}
              markerUnits="userSpaceOnUse"
              orient="auto"
            >
              <path d="M0 0L10 5L0 10z" />
            </marker>
          ))}
        </defs>
        <g ref={scene}>
          {layout.stages.map(({ stage, ...box }) => (
            <g class="stage">
              <rect {...box} rx={10} />
              <text x={box.x + 4} y={box.y - 5}>
                stage {stage}
              </text>
            </g>
          ))}
          {graph.edges.map((edge, id) => (
            <EdgeLine edge={edge} path={pathOf(layout.edges[id].points)} />
          ))}
          {graph.edges.map((edge, id) => (
            <EdgeLabel edge={edge} box={layout.edges[id]} />
          ))}
          {graph.nodes.map((node, id) => (
            <NodeShape
              node={node}
              box={layout.nodes[id]}
              isChosen={id === chosen}
              onChoose={() => onChoose(id)}
              onOpen={() => onOpen(id)}
              onFocus={() => reveal(layout.nodes[id])}
            />
          ))}
        </g>
      </svg>
      <div class="zoom">
        <button aria-label="Zoom in" onClick={() => magnify(1.25)}>
          +
        </button>
        <button aria-label="Zoom out" onClick={() => magnify(0.8)}>
          −
        </button>
        <button onClick={() => fit()}>Fit</button>
      </div>
    </div>
  );
}
