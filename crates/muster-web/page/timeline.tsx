// Each task's work as bars in time and its waits as lines, with the critical path marked.

import type { VNode } from "preact";
import { go } from "./route";
import { exported } from "./source";
import { duration } from "./text";
import type { RunView, Span, Task } from "./types";

const SPAN_TITLES = {
  work: "At work",
  gate: "Waiting for a decision",
  budget: "Waiting for budget",
  stopped: "Not running in any process",
};

const startOf = (task: Task): number => Date.parse(task.spans[0]?.start ?? "");

/** The one that ends last, of those that have started. */
function latestOf(tasks: Task[]): Task | undefined {
  let latest: Task | undefined;
  let latestEnd = 0;
  for (const task of tasks) {
    const last = task.spans.at(-1);
    if (!last) continue;
    const end = last.end === null ? Infinity : Date.parse(last.end);
    if (end >= latestEnd) {
      latest = task;
      latestEnd = end;
    }
  }
  return latest;
}

/** The chain of tasks, each waiting for the one before, that ends latest. */
function criticalPath(tasks: Task[]): Set<Task> {
  const path = new Set<Task>();
  let task = latestOf(tasks);
  while (task && !path.has(task)) {
    path.add(task);
    task = latestOf(task.needs.flatMap((need) => tasks[need] ?? []));
  }
  return path;
}

/** The view's figure covers the spans that have ended. */
function workedUntil(task: Task, now: number): number {
  const last = task.spans.at(-1);
  const isAtWork = last?.kind === "work" && last.end === null;
  return task.worked_ms + (isAtWork ? now - Date.parse(last.start) : 0);
}

function classOf(span: Span, task: Task): string {
  if (span.kind !== "work") return "waited";
  return span.failed ? "failed" : task.status;
}

export function Timeline({ view, selected }: { view: RunView; selected?: string }): VNode {
  const runStart = Date.parse(view.started ?? "");
  const lastEvent = Date.parse(view.updated ?? "");
  const now = view.status === "running" && !exported ? Math.max(Date.now(), lastEvent) : lastEvent;
  const share = (millis: number): string => `${(100 * millis) / Math.max(now - runStart, 1)}%`;
  const position = (span: Span): { left: string; width: string } => {
    const start = Date.parse(span.start);
    const end = span.end === null ? now : Date.parse(span.end);
    return { left: share(start - runStart), width: share(end - start) };
  };
  const critical = criticalPath(view.tasks);
  const started = view.tasks.filter((task) => task.spans.length).sort((a, b) => startOf(a) - startOf(b));
  return (
    <div class="timeline">
      <p class="hint">
        ◆ marks the critical path: the chain of work that set the run's length of {duration(now - runStart)}. Thin lines
        are waits.
      </p>
      {started.map((task) => (
        <button
          key={task.index}
          class={critical.has(task) ? "lane critical" : "lane"}
          aria-pressed={task.name === selected}
          onClick={() => {
            go({ task: task.name });
          }}
        >
          <span>
            {critical.has(task) ? "◆ " : ""}
            {task.name}
          </span>
          <span class="track" aria-hidden="true">
            {task.spans.map((span, index) => (
              <i key={index} class={classOf(span, task)} title={SPAN_TITLES[span.kind]} style={position(span)} />
            ))}
          </span>
          <small>{duration(workedUntil(task, now))}</small>
        </button>
      ))}
    </div>
  );
}
