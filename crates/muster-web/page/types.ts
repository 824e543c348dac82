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

export interface Gate {
  id: string;
  kind: string;
  prompt: string;
}

export interface Run extends Summary {
  output: string | null;
  error: string | null;
  gates: Gate[];
  risks: string[];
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
  | { type: "check"; command: string; passed: boolean; output: string };

export interface PlannedTask {
  id: string;
  description: string;
  agent: string | null;
  depends_on: string[];
}

export type RunEvent = { seq: number; time: string } & (
  | { type: "run"; status: RunStatus; models?: string[]; max_tokens?: number; max_cost?: number }
  | { type: "plan"; tasks: PlannedTask[] }
  | { type: "task"; task: string; agent: string | null; status: TaskStatus; error?: string }
  | { type: "agent"; task: string; agent: string; conversation: string; status: TaskStatus; verdict?: string }
  | { type: "state"; task: string; to: string; calls?: string }
  | ({ type: "llm_call"; task: string; error?: string } & Spend)
  | { type: "tool_call"; task: string; tool: string; is_error: boolean; duration_ms: number }
  | ({ type: "message" } & Mail)
  | { type: "gate"; kind: string; decision: { choice: string; message: string | null } | null }
  | { type: "risk" }
);
