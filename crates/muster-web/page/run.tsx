// One run: how it stands, what waits for a person, and its views.

import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { GateCard, RunButtons } from "./controls";
import { Graph } from "./graph";
import { Blackboard, Delivery, Messages, Result, Risks } from "./records";
import { linkTo, type Route } from "./route";
import { exported, follow, source, useLoaded } from "./source";
import { Story } from "./story";
import { Badge, count, dollars, Empty, Problem, tokensOf } from "./text";
import { Timeline } from "./timeline";
import { Transcript } from "./transcript";

const REDRAW_MILLIS = 150;
const SHOWN_GATES = 5;

function useStory(run: string): { story: Story; version: number } {
  const story = useMemo(() => new Story(), []);
  const [version, setVersion] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    let newest = 0;
    const timer = setInterval(() => {
      setVersion(newest);
    }, REDRAW_MILLIS);
    void follow(run, stop.signal, (events) => {
      for (const event of events) story.take(event);
      newest = events.at(-1)?.seq ?? newest;
    });
    return () => {
      stop.abort();
      clearInterval(timer);
    };
  }, []);
  return { story, version };
}

function Meter({ spent, limit, show }: { spent: number; limit?: number; show: (amount: number) => string }): VNode {
  if (limit === undefined) return <>{show(spent)}</>;
  return (
    <>
      <meter aria-label="Budget spent" value={spent} max={limit} /> {show(spent)} of {show(limit)}
    </>
  );
}

/** `listedStatus` comes from the list, because a killed run has no event to say so. */
export function RunView({ id, route, listedStatus }: { id: string; route: Route; listedStatus?: string }): VNode {
  const { story, version } = useStory(id);
  const [actions, setActions] = useState(0);
  const { value: run, error } = useLoaded(() => source.run(id), [story.turningPoints, actions, listedStatus].join());
  if (!run) return <main>{error ? <Problem error={error} /> : <Empty>Loading…</Empty>}</main>;

  const changed = (): void => {
    setActions((before) => before + 1);
  };
  const works = [...story.works.values()];
  const selected = story.works.get(route.task ?? "");
  const waiting = <Empty>No work has started yet.</Empty>;
  const views: [string, number, () => VNode][] = [
    ["Graph", 0, () => (works.length ? <Graph story={story} selected={route.task} /> : waiting)],
    [
      "Timeline",
      0,
      () =>
        works.length ? (
          <Timeline story={story} selected={route.task} isLive={run.status === "running" && !exported} />
        ) : (
          waiting
        ),
    ],
    ["Delivery", 0, () => <Delivery run={id} version={version} />],
    ["Result", 0, () => <Result run={run} />],
    ["Messages", story.messages.length, () => <Messages messages={story.messages} />],
    ["Blackboard", 0, () => <Blackboard run={id} version={version} />],
    ["Risks", run.risks.length, () => <Risks risks={run.risks} />],
  ];
  const offered = views.filter(([name]) => name !== "Delivery" || run.flow === "deliver");
  const shown = offered.find(([name]) => name === route.view) ?? offered[0];
  return (
    <>
      <main>
        <header>
          <h1>{run.title || run.flow}</h1>
          {!exported && <RunButtons run={run} changed={changed} />}
        </header>
        <p class="facts">
          <Badge status={run.status} />
          <span>
            {works.filter((work) => work.status === "done").length} of {works.length} done
          </span>
          <span>
            <Meter spent={tokensOf(story.spend)} limit={story.budget.tokens} show={count} /> tokens
          </span>
          <span>
            {story.spend.cost_usd === null ? (
              dollars(null)
            ) : (
              <Meter spent={story.spend.cost_usd} limit={story.budget.cost} show={dollars} />
            )}
          </span>
          <span>{story.models.join(", ")}</span>
          <code>{run.run}</code>
        </p>
        <Problem error={error ?? run.error ?? undefined} />
        {run.gates.slice(0, SHOWN_GATES).map((gate) => (
          <GateCard key={gate.id} run={id} gate={gate} changed={changed} />
        ))}
        {run.gates.length > SHOWN_GATES && (
          <p class="hint">{run.gates.length - SHOWN_GATES} more gates wait behind these.</p>
        )}
        <nav class="tabs" aria-label="Views">
          {offered.map(([name, total]) => (
            <a key={name} href={linkTo({ view: name })} aria-current={name === shown?.[0] ? "page" : undefined}>
              {name}
              {total > 0 && <small>{total}</small>}
            </a>
          ))}
        </nav>
        {shown?.[2]()}
      </main>
      {selected && <Transcript key={selected.id} run={id} work={selected} />}
    </>
  );
}
