// The server's view of a run, kept current. The page adds nothing up itself.

import { useEffect, useState } from "preact/hooks";
import { exported, viewUpdates } from "./source";
import type { RunStatus, RunView, Task, ViewUpdate } from "./types";

const RECONNECT_MILLIS = 1000;

export const hasEnded = (status?: RunStatus): boolean =>
  status === "done" || status === "failed" || status === "cancelled";

function merge(view: RunView | undefined, update: ViewUpdate): RunView {
  const tasks = [...(view?.tasks ?? [])];
  for (const task of update.tasks) tasks[task.index] = task;
  return {
    ...update,
    tasks,
    messages: [...(view?.messages ?? []), ...update.messages],
    risks: [...(view?.risks ?? []), ...update.risks],
    gates: update.gates ?? view?.gates ?? [],
  };
}

async function follow(run: string, signal: AbortSignal, show: (view: RunView) => void): Promise<void> {
  while (!signal.aborted) {
    let view: RunView | undefined;
    try {
      for await (const update of viewUpdates(run, signal)) {
        view = merge(view, update);
        show(view);
      }
    } catch {
      // The list of runs shows the same failure.
    }
    if (hasEnded(view?.status)) return;
    await new Promise((done) => setTimeout(done, RECONNECT_MILLIS));
  }
}

/** A failed run can be retried, so an ended one is read again whenever `hint` changes. */
export function useRunView(run: string, hint: string): RunView | undefined {
  const [view, setView] = useState(exported?.view);
  const [connections, setConnections] = useState(0);
  useEffect(() => {
    if (hasEnded(view?.status)) setConnections((before) => before + 1);
  }, [hint]);
  useEffect(() => {
    const stop = new AbortController();
    if (!exported) void follow(run, stop.signal, setView);
    return () => {
      stop.abort();
    };
  }, [connections]);
  return view;
}

/** A task's status, with `running` only for one that is at work. It is also the name of a CSS class. */
export function stateOf(task: Task): Task["status"] | "waiting" | "stopped" {
  if (task.is_superseded) return "skipped";
  if (task.activity === "waiting" || task.activity === "out_of_budget") return "waiting";
  return task.activity === "stopped" ? "stopped" : task.status;
}

/** What a task is doing, its verdict, or why it failed. */
export function noteOf(task: Task): string {
  if (task.is_superseded) return "planned afresh";
  if (task.replaced_by !== null) return `replaced by ${task.replaced_by}`;
  if (task.is_step && task.id === "checks/start" && task.status === "failed") return "normal before the work";
  if (task.activity === "acting" && task.detail) return task.detail;
  if (task.activity) return task.activity.replaceAll("_", " ");
  return task.error ?? task.verdict ?? task.status;
}
