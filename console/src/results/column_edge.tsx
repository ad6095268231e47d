// The edge of a column's title, which sets its width when it is dragged or gets the arrow keys.

import type { VNode } from "preact";

const MIN_WIDTH = 48;
const STEPS: Partial<Record<string, number>> = { ArrowLeft: -40, ArrowRight: 40 };

export function ColumnEdge({ name, onResize }: { name: string; onResize: (width: number) => void }): VNode {
  const resize = (edge: HTMLElement, width: (title: DOMRect) => number): void => {
    if (edge.parentElement) onResize(Math.max(MIN_WIDTH, width(edge.parentElement.getBoundingClientRect())));
  };
  return (
    <div
      role="separator"
      aria-orientation="vertical"
      aria-label={`Width of ${name}`}
      tabIndex={0}
      onPointerDown={({ currentTarget, pointerId }) => currentTarget.setPointerCapture(pointerId)}
      onPointerMove={({ currentTarget, pointerId, clientX }) => {
        if (currentTarget.hasPointerCapture(pointerId)) resize(currentTarget, ({ left }) => clientX - left);
      }}
      onKeyDown={(event) => {
        const step = STEPS[event.key];
        if (!step) return;
        event.preventDefault();
        resize(event.currentTarget, ({ width }) => width + step);
      }}
    />
  );
}
