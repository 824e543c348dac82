// The buttons that resume and cancel a run, and the form that starts one.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { go } from "./route";
import { source } from "./source";
import { Problem } from "./text";
import type { Run, RunView } from "./types";

interface Acting {
  act: (action: string, body?: object) => void;
  isBusy: boolean;
  error?: string;
}

export function useAction(run: string | undefined, then: (run: Run) => void): Acting {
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

export function RunButtons({ run, view, changed }: { run: string; view: RunView; changed: () => void }): VNode {
  const { act, isBusy, error } = useAction(run, changed);
  const hasStopped = view.status === "interrupted" || (view.status === "paused" && !view.gates.length);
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
      {view.status === "failed" && (
        <button
          onClick={() => {
            act("resume", { retry_failed: true });
          }}
        >
          Retry failed work
        </button>
      )}
      {["running", "paused", "interrupted"].includes(view.status) && (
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
    const lines = (form.get("checks") as string).split("\n").map((line) => line.trim());
    act("", {
      goal: form.get("goal"),
      checks: lines.filter(Boolean),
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
      <textarea
        name="checks"
        aria-label="Checks"
        rows={2}
        spellcheck={false}
        placeholder="Commands that must pass on the finished work, one to a line, such as your test command"
      />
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
