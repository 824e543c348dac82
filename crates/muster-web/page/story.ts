// What a run's events add up to. A flow's steps are shown as tasks, each after the one before it.

import type { Mail, PlannedTask, RunEvent, Spend, TaskStatus } from "./types";

export interface Stretch {
  start: number;
  end?: number;
  failed?: boolean;
}

export interface Work {
  id: string;
  isStep: boolean;
  description: string;
  agent: string;
  status: TaskStatus;
  /** What it is doing, its verdict, or why it failed. */
  note: string;
  needs: string[];
  stretches: Stretch[];
  conversations: Map<string, string>;
  spend: Spend;
  /** The number of its newest event. */
  version: number;
}

const nothing = (): Spend => ({ input_tokens: 0, output_tokens: 0, cost_usd: 0 });

function add(sum: Spend, call: Spend): void {
  sum.input_tokens += call.input_tokens;
  sum.output_tokens += call.output_tokens;
  sum.cost_usd = sum.cost_usd === null || call.cost_usd === null ? null : sum.cost_usd + call.cost_usd;
}

export class Story {
  works = new Map<string, Work>();
  messages: Mail[] = [];
  models: string[] = [];
  budget: { tokens?: number; cost?: number } = {};
  spend = nothing();
  start = 0;
  end = 0;
  /** Grows when the report may have changed. */
  turningPoints = 0;
  /** What the next step follows. */
  private frontier: string[] = [];

  take(event: RunEvent): void {
    const time = Date.parse(event.time);
    this.start ||= time;
    this.end = time;
    if (["run", "gate", "risk"].includes(event.type)) this.turningPoints += 1;
    if ("task" in event) this.advance(event, time);
    else if (event.type === "plan") this.plan(event.tasks);
    else if (event.type === "message") this.messages.push(event);
    else if (event.type === "run" && event.models) {
      this.models = event.models;
      this.budget = { tokens: event.max_tokens, cost: event.max_cost };
    } else if (event.type === "gate" && event.kind === "budget" && event.decision?.choice === "answered") {
      const total = event.decision.message?.trim() ?? "";
      Object.assign(this.budget, total.startsWith("$") ? { cost: Number(total.slice(1)) } : { tokens: Number(total) });
    }
  }

  /** The chain of work, each waiting for the last, that ends latest. */
  criticalPath(): Set<string> {
    const endOf = (work?: Work): number => {
      const last = work?.stretches.at(-1);
      return last ? (last.end ?? Infinity) : -1;
    };
    const latest = (ids: Iterable<string>): Work | undefined =>
      Array.from(ids, (id) => this.works.get(id)).reduce(
        (best, work) => (endOf(work) >= Math.max(endOf(best), 0) ? work : best),
        undefined,
      );
    const path = new Set<string>();
    for (let work = latest(this.works.keys()); work && !path.has(work.id); work = latest(work.needs)) path.add(work.id);
    return path;
  }

  private create(id: string, known: Partial<Work>): Work {
    const work: Work = {
      id,
      isStep: false,
      description: "",
      agent: "",
      status: "pending",
      note: "",
      needs: this.frontier,
      stretches: [],
      conversations: new Map(),
      spend: nothing(),
      version: 0,
      ...known,
    };
    this.works.set(id, work);
    return work;
  }

  private plan(tasks: PlannedTask[]): void {
    for (const { id, description, agent, depends_on } of tasks) {
      this.create(id, { description, agent: agent ?? "", needs: depends_on.length ? depends_on : this.frontier });
    }
    const needed = new Set(tasks.flatMap((task) => task.depends_on));
    this.frontier = tasks.map((task) => task.id).filter((id) => !needed.has(id));
  }

  private advance(event: Extract<RunEvent, { task: string }>, time: number): void {
    let work = this.works.get(event.task);
    if (!work) {
      work = this.create(event.task, { isStep: true });
      this.frontier = [work.id];
    }
    work.version = event.seq;
    switch (event.type) {
      case "task":
        move(work, event.status, time, event.error !== undefined);
        work.agent = event.agent ?? "";
        work.note = event.error ?? "";
        break;
      case "agent":
        work.conversations.set(event.conversation, event.agent);
        work.agent ||= event.agent;
        if (work.isStep && event.agent === work.agent) {
          move(work, event.status, time, event.status === "failed");
          work.note = event.verdict ?? "";
        }
        break;
      case "state":
        work.note = event.to === "idle" ? "checking" : (event.calls ?? event.to);
        break;
      case "llm_call":
        if (event.error === undefined) for (const sum of [work.spend, this.spend]) add(sum, event);
        break;
      case "tool_call":
        // A delivery's checks are a step with no agent.
        if (work.isStep && event.tool === "check") {
          work.conversations.set(work.id, "muster");
          work.stretches.push({ start: time - event.duration_ms, end: time, failed: event.is_error });
          work.status = event.is_error || work.status === "failed" ? "failed" : "done";
        }
    }
  }
}

function move(work: Work, status: TaskStatus, time: number, failed: boolean): void {
  const open = work.stretches.at(-1);
  if (open && open.end === undefined) Object.assign(open, { end: time, failed });
  if (status === "running") work.stretches.push({ start: time });
  work.status = status;
}
