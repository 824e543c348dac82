// The list of runs, beside the run that is open.

import { render, type VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { NewRun } from "./controls";
import { linkTo, useRoute } from "./route";
import { RunPage } from "./run";
import { exported, source, useLoaded } from "./source";
import { Badge, dollars, Empty, Problem } from "./text";

const POLL_MILLIS = 1500;
const PAGE = 100;
const when = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

function Dashboard(): VNode {
  const route = useRoute();
  const [polls, setPolls] = useState(0);
  const [shown, setShown] = useState(PAGE);
  useEffect(() => {
    setInterval(() => {
      setPolls((before) => before + 1);
    }, POLL_MILLIS);
  }, []);
  const { value: runs, error } = useLoaded(source.runs, [polls, route.token, route.run].join());
  const waiting = runs?.filter((run) => run.waiting).length;
  useEffect(() => {
    document.title = waiting ? `(${waiting}) muster` : "muster";
  }, [waiting]);
  const status = runs?.find((run) => run.run === route.run)?.status;
  // A poll of the list draws the run again only while its clock is going.
  const content = useMemo(
    () =>
      route.run ? (
        <RunPage key={route.run} id={route.run} route={route} listedStatus={status} />
      ) : (
        <main>
          <NewRun />
        </main>
      ),
    [route, status, status === "running" && polls],
  );
  const open = (run: string): string => linkTo({ run, task: "", view: "" });
  return (
    <>
      <nav class={route.run ? "runs folded" : "runs"} aria-label="Runs">
        <header>
          <a class="name" href={open("")}>
            muster
          </a>
          <a class="button" href={open("")}>
            New run
          </a>
        </header>
        <Problem error={error} />
        {runs?.length === 0 && (
          <Empty>
            No runs yet. Start one here, or with <code>muster run "GOAL"</code>.
          </Empty>
        )}
        {runs?.slice(0, shown).map((run) => (
          <a
            key={run.run}
            class="run"
            href={open(run.run)}
            title={run.workspace}
            aria-current={run.run === route.run ? "page" : undefined}
          >
            <b>{run.title || run.flow}</b>
            <span class="facts">
              <Badge status={run.waiting ? "waiting" : run.status} />
              <span>{when.format(new Date(run.created))}</span>
              {run.usage.cost_usd !== null && <span>{dollars(run.usage.cost_usd)}</span>}
            </span>
          </a>
        ))}
        {runs && runs.length > shown && (
          <button
            onClick={() => {
              setShown(shown + PAGE);
            }}
          >
            Show older runs
          </button>
        )}
      </nav>
      {content}
    </>
  );
}

function ExportedRun({ run }: { run: string }): VNode {
  return <RunPage id={run} route={useRoute()} />;
}

render(
  exported ? <ExportedRun run={exported.run.run} /> : <Dashboard />,
  document.getElementById("app") ?? document.body,
);
