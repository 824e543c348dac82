// What the API sends.

export type RunStatus = "running" | "paused" | "interrupted" | "done" | "failed" | "cancelled";
export type TaskStatus = "pending" | "running" | "done" | "failed" | "blocked" | "skipped";

export interface Spend {
  input_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
}

export interface Summary {
  run: string;
  status: RunStatus;
  flow: string;
  title: string;
  workspace: string;
  created: string;
  usage: Spend;
  waiting?: boolean;
}

export interface Check {
  command: string;
  passed: boolean;
  output: string;
}

export interface Run extends Summary {
  checks: Check[];
  files_changed: number | null;
  branch: string | null;
  output: string | null;
  error: string | null;
}

export interface Mail {
  from: string;
  to: string | null;
  topic: string | null;
  content: string;
}

export interface Post {
  agent: string;
  key: string;
  value: string;
}

export interface Papers {
  plan: string;
  review_log: string;
  verify_report: string;
  diff: string;
}

export type Passage =
  | { type: "prompt" | "reply" | "failure"; text: string }
  | { type: "call"; tool: string; arguments: string; result: string | null; is_error: boolean }
  | ({ type: "check" } & Check);

export interface GateChoice {
  choice: "approved" | "rejected" | "answered";
  /** What the message must say, where one is needed. */
  message: string | null;
  effect: string;
  cancels_run: boolean;
}

export interface Gate {
  id: string;
  kind: string;
  prompt: string;
  choices: GateChoice[];
}

export interface Span {
  kind: "work" | "gate" | "budget" | "stopped";
  start: string;
  end: string | null;
  failed: boolean;
}

/** A task of a graph, or a step of a flow. */
export interface Task {
  index: number;
  id: string;
  name: string;
  is_step: boolean;
  is_superseded: boolean;
  description: string;
  agent: string | null;
  status: TaskStatus;
  error: string | null;
  replaced_by: string | null;
  verdict: string | null;
  activity: "thinking" | "acting" | "checking" | "waiting" | "out_of_budget" | "stopped" | null;
  detail: string;
  /** Indexes of tasks. */
  needs: number[];
  conversations: { key: string; agent: string; attempt: number }[];
  spans: Span[];
  worked_ms: number;
  usage: Spend;
  seq: number;
}

export interface RunView {
  seq: number;
  status: RunStatus;
  started: string | null;
  updated: string | null;
  models: string[];
  budget: { tokens: number | null; cost: number | null };
  usage: Spend;
  held: { tokens: number; cost_usd: number };
  counts: Record<TaskStatus | "total", number>;
  tasks: Task[];
  messages: Mail[];
  risks: string[];
  gates: Gate[];
}

/** Its lists hold only what is new or changed. */
export type ViewUpdate = Omit<RunView, "gates"> & { gates?: Gate[] };
