// One task: each attempt's prompt, replies, calls and checks.

import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { go } from "./route";
import { source, useLoaded } from "./source";
import { Badge, count, dollars, Empty, Markdown, Problem, tokensOf, Verbatim } from "./text";
import type { Check, Passage, Task } from "./types";
import { stateOf } from "./view";

function argumentsOf(written: string): [string, string][] {
  try {
    return Object.entries(JSON.parse(written) as object).map(([name, value]) => [
      name,
      typeof value === "string" ? value : JSON.stringify(value),
    ]);
  } catch {
    return [["arguments", written]];
  }
}

function Collapsible({
  status,
  title,
  subject,
  parts,
}: {
  status: string;
  title: string;
  subject: string;
  parts: string[];
}): VNode {
  return (
    <details class={`fold ${status}`} open={status === "failed"}>
      <summary>
        <b>{title}</b> <span>{subject.slice(0, 200)}</span>
      </summary>
      {parts.map((text, index) => (
        <Verbatim key={index} text={text} />
      ))}
    </details>
  );
}

export function CheckResult({ check }: { check: Check }): VNode {
  return (
    <Collapsible
      status={check.passed ? "done" : "failed"}
      title={check.passed ? "check passed" : "check failed"}
      subject={check.command}
      parts={[check.output]}
    />
  );
}

function Part({ passage }: { passage: Passage }): VNode {
  switch (passage.type) {
    case "prompt":
      return <Collapsible status="pending" title="prompt" subject={passage.text} parts={[passage.text]} />;
    case "reply":
      return <Markdown text={passage.text} />;
    case "failure":
      return <Problem error={passage.text} />;
    case "check":
      return <CheckResult check={passage} />;
    case "call": {
      const given = argumentsOf(passage.arguments);
      const status = passage.result === null ? "running" : passage.is_error ? "failed" : "done";
      const parts = [
        given.map(([name, value]) => `${name}: ${value}`).join("\n") || "(no arguments)",
        passage.result ?? "(no result yet)",
      ];
      return <Collapsible status={status} title={passage.tool} subject={given[0]?.[1] ?? ""} parts={parts} />;
    }
  }
}

export function Transcript({ run, task }: { run: string; task: Task }): VNode {
  const { value = [], error } = useLoaded(
    () =>
      Promise.all(
        task.conversations.map(async (conversation) => ({
          ...conversation,
          passages: await source.transcript(run, conversation.key),
        })),
      ),
    task.seq,
  );
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    panel.current?.focus({ preventScroll: true });
    return () => opener?.focus({ preventScroll: true });
  }, []);
  const close = (): void => {
    go({ task: "" });
  };
  return (
    <aside
      class="transcript"
      aria-label="Transcript"
      tabIndex={-1}
      ref={panel}
      onKeyDown={(event) => {
        if (event.key === "Escape") close();
      }}
    >
      <header>
        <h2>{task.name}</h2>
        <button onClick={close}>Close</button>
      </header>
      <p class="facts">
        <Badge status={stateOf(task)} />
        <span>{count(tokensOf(task.usage))} tokens</span>
        <span>{dollars(task.usage.cost_usd)}</span>
      </p>
      <Problem error={error} />
      {task.conversations.length === 0 && <Empty>{task.description} This task has not started.</Empty>}
      {value.map(({ key, agent, attempt, passages }) => (
        <section key={key}>
          <h3>
            {agent}
            {(!task.is_step || attempt > 1) && `, attempt ${attempt}`}
          </h3>
          {passages.map((passage, index) => (
            <Part key={index} passage={passage} />
          ))}
        </section>
      ))}
    </aside>
  );
}
