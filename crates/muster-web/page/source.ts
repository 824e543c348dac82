// Where the data comes from: the server, or the file that `muster show --html` wrote.

import { useEffect, useRef, useState } from "preact/hooks";
import { route } from "./route";
import type { Papers, Passage, Post, Run, RunView, Summary, ViewUpdate } from "./types";

interface Export {
  run: Run;
  view: RunView;
  transcripts: Partial<Record<string, Passage[]>>;
  blackboard: Post[];
  papers: Papers;
}

const embedded = document.getElementById("export")?.textContent;
export const exported = embedded ? (JSON.parse(embedded) as Export) : undefined;

async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = { authorization: `Bearer ${route().token ?? ""}`, "content-type": "application/json" };
  const response = await fetch(`/api/runs${path}`, { ...init, headers }).catch(() => {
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
    const path = run ? `${at(run)}/${action}` : "";
    const response = await request(path, { method: "POST", body: JSON.stringify(body) });
    return (await response.json()) as Run;
  },
};

/** The updates of one connection, of which the first is the whole view. `EventSource` cannot send the token. */
export async function* viewUpdates(run: string, signal: AbortSignal): AsyncGenerator<ViewUpdate> {
  const response = await request(`${at(run)}/view`, { signal });
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    // Only the new text is searched, since one line can be megabytes long.
    const [first = "", ...others] = read.value.split("\n");
    const lines = [unfinished + first, ...others];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length)) as ViewUpdate;
    }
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
