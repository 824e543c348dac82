// All that changes a run: gates, resume, cancel, and a new goal.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { go } from "./route";
import { exported, source } from "./source";
import { Markdown, Problem, Verbatim } from "./text";
import type { Gate, Run } from "./types";

interface Acting {
  act: (action: string, body?: object) => void;
  isBusy: boolean;
  error?: string;
}

function useAction(run: string | undefined, then: (run: Run) => void): Acting {
  const [state, setState] = useState<{ isBusy: boolean; error?: string }>({ isBusy: false });
  const act = (action: string, body: object = {}): void => {
    setState({ isBusy: true });
    source.act(run, action, body).then(
      (after) => {
        setState({ isBusy: false });
        then(after);
      },
      (error: unknown) => {
        setState({ isBusy: false, error: (error as Error).message });
      },
    );
  };
  return { act, ...state };
}

const QUESTIONS: Partial<Record<string, string>> = {
  criteria: "What must be true of the result",
  escalation: "Guidance for more rounds",
  budget: "A new total, such as 200000 or $5",
};

export function GateCard({ run, gate, changed }: { run: string; gate: Gate; changed: () => void }): VNode {
  const [message, setMessage] = useState("");
  const { act, isBusy, error } = useAction(run, changed);
  const question = QUESTIONS[gate.kind];
  const sendsBack = ["plan", "delivery"].includes(gate.kind) && message.trim() !== "";
  const cancels = !sendsBack && !["tool", "unknown_outcome"].includes(gate.kind);
  const decide = (action: string) => (): void => {
    if (action !== "reject" || !cancels || confirm("This cancels the run for good. Go on?"))
      act(action, { gate: gate.id, message });
  };
  return (
    <section class="gate" aria-label={`${gate.kind} gate`}>
      <h2>Waiting for you: {gate.kind.replace("_", " ")}</h2>
      {/* Markdown can hide text, so what will be carried out is shown as written. */}
      {["delivery", "escalation"].includes(gate.kind) ? (
        <Markdown text={gate.prompt} />
      ) : (
        <Verbatim text={gate.prompt} />
      )}
      {!exported && (
        <fieldset disabled={isBusy}>
          <textarea
            rows={1}
            aria-label="Message"
            placeholder={question ?? "A message for the agents, if you like"}
            value={message}
            onInput={(event) => {
              setMessage(event.currentTarget.value);
            }}
          />
          {question && (
            <button class="primary" disabled={!message.trim()} onClick={decide("answer")}>
              {gate.kind === "budget" ? "Raise budget" : "Answer"}
            </button>
          )}
          {!["criteria", "budget"].includes(gate.kind) && (
            <button class={question ? "" : "primary"} onClick={decide("approve")}>
              {gate.kind === "provider" ? "Try again" : "Approve"}
            </button>
          )}
          <button onClick={decide("reject")}>Reject</button>
        </fieldset>
      )}
      <Problem error={error} />
    </section>
  );
}

export function RunButtons({ run, changed }: { run: Run; changed: () => void }): VNode {
  const { act, isBusy, error } = useAction(run.run, changed);
  const hasStopped = run.status === "interrupted" || (run.status === "paused" && !run.gates.length);
  return (
    <fieldset disabled={isBusy}>
      <Problem error={error} />
      {hasStopped && (
        <button
          class="primary"
          onClick={() => {
            act("resume");
          }}
        >
          Resume
        </button>
      )}
      {run.status === "failed" && (
        <button
          onClick={() => {
            act("resume", { retry_failed: true });
          }}
        >
          Retry failed work
        </button>
      )}
      {["running", "paused", "interrupted"].includes(run.status) && (
        <button
          onClick={() => {
            if (confirm("Cancel this run for good?")) act("cancel");
          }}
        >
          Cancel run
        </button>
      )}
    </fieldset>
  );
}

export function NewRun(): VNode {
  const { act, isBusy, error } = useAction(undefined, ({ run }) => {
    go({ run, task: "", view: "" });
  });
  const start = (form: FormData): void => {
    const number = (name: string): number | undefined => (form.get(name) ? Number(form.get(name)) : undefined);
    act("", {
      goal: form.get("goal"),
      approve: form.getAll("approve"),
      max_tokens: number("tokens"),
      max_cost: number("cost"),
    });
  };
  return (
    <form
      class="new"
      onSubmit={(event) => {
        event.preventDefault();
        start(new FormData(event.currentTarget));
      }}
    >
      <h1>Start a run</h1>
      <p class="hint">
        It works in the folder where <code>muster serve</code> runs, with that folder's team.
      </p>
      <textarea name="goal" aria-label="Goal" rows={4} required placeholder="What should the team achieve?" />
      <fieldset disabled={isBusy}>
        <label>
          Budget in tokens <input name="tokens" type="number" min="1" />
        </label>
        <label>
          in dollars <input name="cost" type="number" min="0" step="any" />
        </label>
        <label>
          <input name="approve" type="checkbox" value="plan" defaultChecked /> Show me the plan first
        </label>
        <button class="primary">Start</button>
      </fieldset>
      <Problem error={error} />
    </form>
  );
}
