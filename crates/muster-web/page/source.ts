// Where the data comes from: the server, or the file that `muster show --html` wrote.

import { useEffect, useRef, useState } from "preact/hooks";
import { route } from "./route";
import type { Papers, Passage, Post, Run, RunEvent, Summary } from "./types";

interface Export {
  run: Run;
  events: RunEvent[];
  transcripts: Partial<Record<string, Passage[]>>;
  blackboard: Post[];
  papers: Papers;
}

const embedded = document.getElementById("export")?.textContent;
export const exported = embedded ? (JSON.parse(embedded) as Export) : undefined;

async function request(path: string, init: RequestInit = {}, headers: Record<string, string> = {}): Promise<Response> {
  const authorization = `Bearer ${route().token ?? ""}`;
  const response = await fetch(`/api/runs${path}`, { ...init, headers: { ...headers, authorization } }).catch(() => {
    throw new Error("The server does not answer. Start `muster serve` again, and open the address that it prints.");
  });
  if (response.ok) return response;
  const problem = (await response.json().catch(() => ({}))) as { error?: string };
  throw new Error(problem.error ?? response.statusText);
}

const get = async <T>(path: string): Promise<T> => (await (await request(path)).json()) as T;
const at = (run: string): string => `/${encodeURIComponent(run)}`;

export const source = {
  runs: (): Promise<Summary[]> => get(""),
  run: async (run: string): Promise<Run> => exported?.run ?? get(at(run)),
  blackboard: async (run: string): Promise<Post[]> => exported?.blackboard ?? get(`${at(run)}/blackboard`),
  papers: async (run: string): Promise<Papers> => exported?.papers ?? get(`${at(run)}/papers`),
  transcript: async (run: string, key: string): Promise<Passage[]> =>
    exported ? (exported.transcripts[key] ?? []) : get(`${at(run)}/transcript?conversation=${encodeURIComponent(key)}`),
  /** With no run, it starts one. */
  async act(run: string | undefined, action: string, body: object): Promise<Run> {
    const init = { method: "POST", body: JSON.stringify(body) };
    return (await (
      await request(run ? `${at(run)}/${action}` : "", init, { "content-type": "application/json" })
    ).json()) as Run;
  },
};

/** Passes on every event once, reconnecting until `signal` aborts. `EventSource` cannot send the token. */
export async function follow(run: string, signal: AbortSignal, take: (events: RunEvent[]) => void): Promise<void> {
  if (exported) {
    take(exported.events);
    return;
  }
  let last = 0;
  while (!signal.aborted) {
    try {
      const response = await request(`${at(run)}/events`, { signal }, { "last-event-id": String(last) });
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
        const lines = (rest + read.value).split("\n");
        rest = lines.pop() ?? "";
        const events = lines
          .filter((line) => line.startsWith("data: "))
          .map((line) => JSON.parse(line.slice(6)) as RunEvent);
        last = events.at(-1)?.seq ?? last;
        take(events);
      }
    } catch {
      // The list of runs shows the same failure.
    }
    await new Promise((done) => setTimeout(done, 1000));
  }
}

export interface Loaded<T> {
  value?: T;
  error?: string;
}

/** Loads again when `version` changes, one request at a time, and keeps the last value meanwhile. */
export function useLoaded<T>(load: () => Promise<T>, version: unknown): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  const queue = useRef(Promise.resolve());
  useEffect(() => {
    let isWanted = true;
    queue.current = queue.current.then(async () => {
      if (!isWanted) return;
      await load().then(
        (value) => {
          setLoaded({ value });
        },
        (error: unknown) => {
          setLoaded((before) => ({ ...before, error: (error as Error).message }));
        },
      );
    });
    return () => {
      isWanted = false;
    };
  }, [version]);
  return loaded;
}
