// Each attempt as a bar in time, with the critical path marked.

import type { VNode } from "preact";
import { go } from "./route";
import type { Story } from "./story";
import { duration } from "./text";

export function Timeline({ story, selected, isLive }: { story: Story; selected?: string; isLive: boolean }): VNode {
  const now = isLive ? Math.max(Date.now(), story.end) : story.end;
  const share = (millis: number): string => `${(100 * millis) / Math.max(now - story.start, 1)}%`;
  const critical = story.criticalPath();
  const started = [...story.works.values()].filter((work) => work.stretches.length);
  started.sort((a, b) => (a.stretches[0]?.start ?? 0) - (b.stretches[0]?.start ?? 0));
  return (
    <div class="timeline">
      <p class="hint">
        ◆ marks the critical path: the chain of work that set the run's length of {duration(now - story.start)}.
      </p>
      {started.map(({ id, status, stretches }) => (
        <button
          key={id}
          class={critical.has(id) ? "lane critical" : "lane"}
          aria-pressed={id === selected}
          onClick={() => {
            go({ task: id });
          }}
        >
          <span>
            {critical.has(id) ? "◆ " : ""}
            {id}
          </span>
          <span class="track">
            {stretches.map(({ start, end = now, failed }, place) => (
              <i
                key={place}
                class={failed ? "failed" : status}
                style={{ left: share(start - story.start), width: share(end - start) }}
              />
            ))}
          </span>
          <small>{duration(stretches.reduce((sum, { start, end = now }) => sum + end - start, 0))}</small>
        </button>
      ))}
    </div>
  );
}
