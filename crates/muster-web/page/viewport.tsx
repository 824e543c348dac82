// A window onto a drawing, which fits it, zooms, and opens on one point of it.

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

const STEP = 1.25;
/** By itself it shrinks a drawing no further than its text can be read. */
const SMALLEST_READABLE = 0.7;
const LIMITS = { least: 0.05, most: 2 };
const SHARE_OF_THE_WINDOW = 0.72;

export interface Point {
  x: number;
  y: number;
}

interface Props {
  width: number;
  height: number;
  focus?: Point;
  children: ComponentChildren;
}

export function Viewport({ width, height, focus, children }: Props): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const [frameWidth, setFrameWidth] = useState(0);
  const [chosen, setChosen] = useState<number>();
  useEffect(() => {
    const observer = new ResizeObserver(() => {
      setFrameWidth(frame.current?.offsetWidth ?? 0);
    });
    if (frame.current) observer.observe(frame.current);
    return () => {
      observer.disconnect();
    };
  }, []);
  const tallest = Math.round(innerHeight * SHARE_OF_THE_WINDOW);
  const fitting = Math.min(1, (frameWidth - 1) / width, (tallest - 1) / height);
  const zoom = chosen ?? Math.max(fitting, SMALLEST_READABLE);
  // It does not chase the focus, so that a person's own scrolling stays.
  useLayoutEffect(() => {
    const box = frame.current;
    if (!box || !focus) return;
    box.scrollTo(focus.x * zoom - box.clientWidth / 2, focus.y * zoom - box.clientHeight / 2);
  }, [zoom, frameWidth]);
  const button = (label: string, text: string, to: number): VNode => (
    <button
      aria-label={label}
      onClick={() => {
        setChosen(Math.min(Math.max(to, LIMITS.least), LIMITS.most));
      }}
    >
      {text}
    </button>
  );
  return (
    <div class="viewport">
      <fieldset>
        {button("Zoom out", "−", zoom / STEP)}
        {button("Zoom in", "+", zoom * STEP)}
        {button("Fit", "Fit", fitting)}
      </fieldset>
      <div class="scroller" ref={frame} style={{ maxHeight: `${tallest}px` }}>
        <div style={{ zoom: String(zoom) }}>{children}</div>
      </div>
    </div>
  );
}
