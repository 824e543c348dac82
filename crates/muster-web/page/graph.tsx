// The tasks as a graph, coloured by status.

import dagre from "@dagrejs/dagre";
import type { CSSProperties, VNode } from "preact";
import { useMemo } from "preact/hooks";
import { go } from "./route";
import type { Story, Work } from "./story";

const NODE = { width: 190, height: 58 };
/** Beyond these, a layout takes seconds and its edges cannot be read. */
const MOST_NODES = 150;
const MOST_EDGES = 400;
const MARKS = { pending: "○", running: "●", done: "✓", failed: "✕", blocked: "⊘", skipped: "–" };

interface Point {
  x: number;
  y: number;
}
interface Props {
  story: Story;
  selected?: string;
}

const pixels = (sizes: Record<string, number>): CSSProperties =>
  Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, `${size}px`]));

function Node({
  work,
  selected,
  isNeeded,
  style,
}: {
  work: Work;
  selected?: string;
  isNeeded?: boolean;
  style?: CSSProperties;
}): VNode {
  return (
    <button
      class={`node ${work.status} ${isNeeded ? "needed" : ""}`}
      style={style}
      aria-pressed={work.id === selected}
      aria-label={`${work.id}, ${work.status}`}
      title={work.description || work.id}
      onClick={() => {
        go({ task: work.id });
      }}
    >
      <b>
        <i>{MARKS[work.status]}</i> {work.id}
      </b>
      <small>{[work.agent, work.note || work.status].filter(Boolean).join(" · ")}</small>
    </button>
  );
}

function layOut(works: Work[]): { width: number; height: number; places: Point[]; edges: string[] } {
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 18, ranksep: 38, marginx: 8, marginy: 8 });
  // Numbers, because an id may be any text.
  const numbers = new Map(works.map((work, number) => [work.id, String(number)]));
  const nodes = works.map((_, number) => {
    const node = { ...NODE, x: 0, y: 0 };
    graph.setNode(String(number), node);
    return node;
  });
  const edges = works.flatMap((work, number) =>
    [...new Set(work.needs)].map((need) => {
      const edge = { points: [] as Point[] };
      graph.setEdge(numbers.get(need) ?? "0", String(number), edge);
      return edge;
    }),
  );
  dagre.layout(graph);
  const { width = 0, height = 0 } = graph.graph() as { width?: number; height?: number };
  return { width, height, places: nodes, edges: edges.map(({ points }) => curve(points)) };
}

/** Rounds each corner of a line. */
function curve(points: Point[]): string {
  return points
    .map(({ x, y }, place) => {
      const next = points[place + 1];
      if (place === 0) return `M${x},${y}`;
      return next ? `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}` : `L${x},${y}`;
    })
    .join(" ");
}

function Drawn({ works, selected }: { works: Work[]; selected?: string }): VNode {
  const { width, height, places, edges } = useMemo(() => layOut(works), [works.length]);
  return (
    <div class="scroller">
      <div class="graph" style={pixels({ width, height })}>
        <svg width={width} height={height} aria-hidden="true">
          <marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto">
            <path d="M0,0 8,4 0,8z" />
          </marker>
          {edges.map((path) => (
            <path key={path} class="edge" d={path} marker-end="url(#tip)" />
          ))}
        </svg>
        {works.map((work, number) => {
          const { x = 0, y = 0 } = places[number] ?? {};
          return (
            <Node
              key={work.id}
              work={work}
              selected={selected}
              style={pixels({ ...NODE, left: x - NODE.width / 2, top: y - NODE.height / 2 })}
            />
          );
        })}
      </div>
    </div>
  );
}

/** Each level holds the tasks whose dependencies are all in earlier ones. */
function levelsOf(works: Work[]): Work[][] {
  const unmet = new Map(works.map((work) => [work, work.needs.length]));
  const feeds = Map.groupBy(
    works.flatMap((work) => work.needs.map((need) => ({ need, work }))),
    (edge) => edge.need,
  );
  const release = (done: Work): Work[] =>
    (feeds.get(done.id) ?? [])
      .map((edge) => edge.work)
      .filter((work) => unmet.set(work, (unmet.get(work) ?? 0) - 1).get(work) === 0);
  const levels: Work[][] = [];
  for (let level = works.filter((work) => !work.needs.length); level.length; level = level.flatMap(release))
    levels.push(level);
  return levels;
}

export function Graph({ story, selected }: Props): VNode {
  const works = [...story.works.values()];
  const isSmall =
    works.length <= MOST_NODES && works.reduce((edges, work) => edges + work.needs.length, 0) <= MOST_EDGES;
  const levels = useMemo(() => (isSmall ? [] : levelsOf(works)), [works.length]);
  if (isSmall) return <Drawn works={works} selected={selected} />;
  const needed = new Set(story.works.get(selected ?? "")?.needs);
  return (
    <>
      <p class="hint">Too large for arrows, so tasks are grouped by depth. Pick one to outline what it waits for.</p>
      {levels.map((level, depth) => (
        <section key={depth} class="level" aria-label={`Depth ${depth + 1}`}>
          {level.map((work) => (
            <Node key={work.id} work={work} selected={selected} isNeeded={needed.has(work.id)} />
          ))}
        </section>
      ))}
    </>
  );
}
