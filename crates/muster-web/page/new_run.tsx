// The form that starts a run or a delivery.

import type { VNode } from "preact";
import { linesOf, submitting, TextBox } from "./fields";
import { useActing, useTypedText } from "./hooks";
import { openRun } from "./route";
import { source } from "./source";
import { Problem } from "./text";

type Field = ReturnType<typeof useTypedText>;

function Switch({ label, isOn, set }: { label: string; isOn: boolean; set: (isOn: boolean) => void }): VNode {
  return (
    <label>
      <input
        type="checkbox"
        checked={isOn}
        onChange={(event) => {
          set(event.currentTarget.checked);
        }}
      />{" "}
      {label}
    </label>
  );
}

function useSwitch(key: string, atFirst: boolean): { isOn: boolean; set: (isOn: boolean) => void } {
  const [text, setText] = useTypedText(key);
  return {
    isOn: text ? text === "true" : atFirst,
    set: (isOn) => {
      setText(String(isOn));
    },
  };
}

function Amount({ label, state: [text, setText], step }: { label: string; state: Field; step: string }): VNode {
  return (
    <label>
      {label}{" "}
      <input
        type="number"
        min="0"
        step={step}
        value={text}
        onInput={(event) => {
          setText(event.currentTarget.value);
        }}
      />
    </label>
  );
}

const amountIn = ([text]: Field): number | undefined => (text ? Number(text) : undefined);

export function NewRun(): VNode {
  const { attempt, isBusy, error } = useActing();
  const goal = useTypedText("new/goal");
  const checks = useTypedText("new/checks");
  const criteria = useTypedText("new/criteria");
  const tokens = useTypedText("new/tokens");
  const cost = useTypedText("new/cost");
  const deliver = useSwitch("new/deliver", false);
  const worktrees = useSwitch("new/worktrees", false);
  const plan = useSwitch("new/plan", true);
  const start = async (): Promise<void> => {
    const ofTheKind = deliver.isOn
      ? { deliver: true, criteria: linesOf(criteria[0]) }
      : { worktrees: worktrees.isOn, approve: plan.isOn ? ["plan"] : [] };
    const body = {
      goal: goal[0].trim() || undefined,
      checks: linesOf(checks[0]),
      max_tokens: amountIn(tokens),
      max_cost: amountIn(cost),
      ...ofTheKind,
    };
    const run = await attempt(source.start(body));
    if (!run) return;
    goal[1]("");
    openRun(run);
  };
  return (
    <form class="new" onSubmit={submitting(start)}>
      <h1>Start a run</h1>
      <p class="hint">
        It works in the folder where <code>muster serve</code> runs, with that folder's team. With no goal, it runs the
        team file's tasks.
      </p>
      <TextBox label="Goal" rows={4} placeholder="What should the team achieve?" state={goal} />
      <TextBox
        label="Checks"
        rows={2}
        placeholder="Commands that must pass on the finished work, one to a line, such as your test command"
        state={checks}
      />
      <Switch label="Deliver it: a reviewed plan, verified work, and your approval of both" {...deliver} />
      {deliver.isOn ? (
        <TextBox
          label="Criteria"
          rows={2}
          placeholder="What must be true of the result, one to a line"
          state={criteria}
        />
      ) : (
        <>
          <Switch label="Work on a branch, with a git worktree for each task" {...worktrees} />
          <Switch label="Show me the plan first" {...plan} />
        </>
      )}
      <fieldset disabled={isBusy}>
        <Amount label="Budget in tokens" state={tokens} step="1" />
        <Amount label="in dollars" state={cost} step="any" />
        <button class="primary">Start</button>
      </fieldset>
      <Problem error={error} />
    </form>
  );
}
