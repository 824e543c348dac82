// One run: how it stands, what waits for a person, and its tabs.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { RunButtons } from "./controls";
import { GateCard } from "./gate";
import { Graph } from "./graph";
import { Blackboard, Delivery, Messages, Result, Risks } from "./records";
import { linkTo, type Route } from "./route";
import { exported, source, useLoaded } from "./source";
import { Badge, count, dollars, Empty, Problem, tokensOf } from "./text";
import { Timeline } from "./timeline";
import { Transcript } from "./transcript";
import type { Run, RunView } from "./types";
import { useRunView } from "./view";

const SHOWN_GATES = 5;

function Meter({ spent, limit, show }: { spent: number; limit: number | null; show: (n: number) => string }): VNode {
  if (limit === null) return <>{show(spent)}</>;
  return (
    <>
      <meter aria-label="Budget spent" value={spent} max={limit} /> {show(spent)} of {show(limit)}
    </>
  );
}

function Facts({ id, view }: { id: string; view: RunView }): VNode {
  const { counts, usage, budget, held } = view;
  return (
    <p class="facts">
      <Badge status={view.status} />
      {counts.total > 0 && (
        <span>
          {counts.done} of {counts.total} done
        </span>
      )}
      <span>
        <Meter spent={tokensOf(usage)} limit={budget.tokens} show={count} /> tokens
      </span>
      <span>
        {usage.cost_usd === null ? dollars(null) : <Meter spent={usage.cost_usd} limit={budget.cost} show={dollars} />}
      </span>
      {held.tokens > 0 && (
        <span title="The provider may bill them, so they count against the budget.">
          {count(held.tokens)} tokens{held.cost_usd > 0 && ` (${dollars(held.cost_usd)})`} held for lost calls
        </span>
      )}
      <span>{view.models.join(", ")}</span>
      <code>{id}</code>
    </p>
  );
}

interface Tab {
  name: string;
  total?: number;
  draw: () => VNode;
}

function Tabs({ run, view, route }: { run: Run; view: RunView; route: Route }): VNode {
  const hasTasks = view.tasks.length > 0;
  const noWork = <Empty>No work has started yet.</Empty>;
  const all: Tab[] = [
    { name: "Graph", draw: () => (hasTasks ? <Graph tasks={view.tasks} selected={route.task} /> : noWork) },
    { name: "Timeline", draw: () => (hasTasks ? <Timeline view={view} selected={route.task} /> : noWork) },
    { name: "Delivery", draw: () => <Delivery run={run.run} version={view.seq} /> },
    { name: "Result", draw: () => <Result run={run} /> },
    { name: "Messages", total: view.messages.length, draw: () => <Messages messages={view.messages} /> },
    { name: "Blackboard", draw: () => <Blackboard run={run.run} version={view.seq} /> },
    { name: "Risks", total: view.risks.length, draw: () => <Risks risks={view.risks} /> },
  ];
  const tabs = all.filter((tab) => tab.name !== "Delivery" || run.flow === "deliver");
  const open = tabs.find((tab) => tab.name === route.view) ?? tabs[0];
  return (
    <>
      <nav class="tabs" aria-label="Views">
        {tabs.map(({ name, total = 0 }) => (
          <a key={name} href={linkTo({ view: name })} aria-current={name === open?.name ? "page" : undefined}>
            {name}
            {total > 0 && <small>{total}</small>}
          </a>
        ))}
      </nav>
      {open?.draw()}
    </>
  );
}

/** `listedStatus` comes from the list, which is what notices that another process has retried a failed run. */
export function RunPage({ id, route, listedStatus }: { id: string; route: Route; listedStatus?: string }): VNode {
  const [actions, setActions] = useState(0);
  const view = useRunView(id, [actions, listedStatus].join());
  const { value: run, error } = useLoaded(() => source.run(id), [actions, view?.status].join());
  if (!run || !view) return <main>{error ? <Problem error={error} /> : <Empty>Loading…</Empty>}</main>;

  const changed = (): void => {
    setActions((before) => before + 1);
  };
  const selected = view.tasks.find((task) => task.name === route.task);
  return (
    <>
      <main>
        <header>
          <h1>{run.title || run.flow}</h1>
          {!exported && <RunButtons run={id} view={view} changed={changed} />}
        </header>
        <Facts id={run.run} view={view} />
        <Problem error={error ?? run.error ?? undefined} />
        {view.gates.slice(0, SHOWN_GATES).map((gate) => (
          <GateCard key={gate.id} run={id} gate={gate} changed={changed} />
        ))}
        {view.gates.length > SHOWN_GATES && (
          <p class="hint">{view.gates.length - SHOWN_GATES} more gates wait behind these.</p>
        )}
        <Tabs run={run} view={view} route={route} />
      </main>
      {selected && <Transcript key={selected.name} run={id} task={selected} />}
    </>
  );
}
