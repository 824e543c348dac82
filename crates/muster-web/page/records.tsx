// What a run has written: its result, a delivery's papers, messages, the blackboard and risks.

import type { VNode } from "preact";
import { source, useLoaded } from "./source";
import { Empty, Markdown, Problem } from "./text";
import { CheckResult } from "./transcript";
import type { Mail, Run } from "./types";
import { hasEnded } from "./view";

interface Live {
  run: string;
  version: number;
}

export function Result({ run }: { run: Run }): VNode {
  if (!hasEnded(run.status)) return <Empty>There is no result yet. It appears here when the run ends.</Empty>;
  const isUnchecked = !run.checks.length && ["run", "agent"].includes(run.flow);
  return (
    <>
      {run.checks.map((check, index) => (
        <CheckResult key={index} check={check} />
      ))}
      {isUnchecked && <p class="hint">Not checked: no check of the run's own tested the finished work.</p>}
      {run.files_changed !== null && (
        <p class="hint">
          {run.files_changed} {run.files_changed === 1 ? "file" : "files"} changed
          {run.branch && ` on the branch ${run.branch}`}
        </p>
      )}
      {run.output ? <Markdown text={run.output} /> : <Empty>The run ended with no answer.</Empty>}
    </>
  );
}

function Diff({ text }: { text: string }): VNode {
  const kindOf = (line: string): string => {
    if (/^(diff |@@|\+\+\+ |--- )/.test(line)) return "heading";
    if (line.startsWith("+")) return "added";
    return line.startsWith("-") ? "removed" : "";
  };
  return (
    <pre class="diff" tabIndex={0}>
      {text.split("\n").map((line, index) => (
        <div key={index} class={kindOf(line)}>
          {line || " "}
        </div>
      ))}
    </pre>
  );
}

export function Delivery({ run, version }: Live): VNode {
  const { value: papers, error } = useLoaded(() => source.papers(run), version);
  if (!papers?.plan)
    return error ? <Problem error={error} /> : <Empty>The plan appears here once it is written.</Empty>;
  const written = [
    ["Plan", papers.plan],
    ["Rounds of review", papers.review_log],
    ["Verification report", papers.verify_report],
  ];
  return (
    <>
      {papers.diff && (
        <details class="card" open>
          <summary>Diff</summary>
          <Diff text={papers.diff} />
        </details>
      )}
      {written.map(
        ([title, text]) =>
          text && (
            <details key={title} class="card" open>
              <summary>{title}</summary>
              <Markdown text={text.replace(/^# .*\n/, "")} />
            </details>
          ),
      )}
    </>
  );
}

function Cards({ cards, otherwise }: { cards: string[][]; otherwise: string }): VNode {
  if (!cards.length) return <Empty>{otherwise}</Empty>;
  return (
    <>
      {cards.map(([title, text = ""], index) => (
        <article key={index} class="card">
          <h3>{title}</h3>
          <Markdown text={text} />
        </article>
      ))}
    </>
  );
}

export function Messages({ messages }: { messages: Mail[] }): VNode {
  const cards = messages.map(({ from, to, topic, content }) => [
    `${from} → ${to === "*" ? "everyone" : (to ?? `#${topic ?? ""}`)}`,
    content,
  ]);
  return <Cards cards={cards} otherwise="No messages. Agents send them with the send_message tool." />;
}

export function Blackboard({ run, version }: Live): VNode {
  const { value = [], error } = useLoaded(() => source.blackboard(run), version);
  const cards = value.map((post) => [`${post.agent}/${post.key}`, post.value]);
  return (
    <>
      <Problem error={error} />
      <Cards cards={cards} otherwise="Nothing is posted. A team has a blackboard with shared_memory: true." />
    </>
  );
}

export function Risks({ risks }: { risks: string[] }): VNode {
  return risks.length ? (
    <ul class="risks">
      {risks.map((risk) => (
        <li key={risk}>{risk}</li>
      ))}
    </ul>
  ) : (
    <Empty>No risks are recorded.</Empty>
  );
}
