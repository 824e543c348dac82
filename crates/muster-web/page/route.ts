// What the page shows is named after the `#`, with the token, so nothing is stored and nothing reaches the server.

import { useEffect, useState } from "preact/hooks";

/** `state` and `behind` filter the table of tasks, and `changesOf` picks the task whose changes are shown. */
export type Route = Partial<Record<"token" | "run" | "view" | "task" | "state" | "behind" | "changesOf", string>>;

export const route = (): Route => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function hashOf(target: Route): string {
  const entries = Object.entries(target).filter(([, value]) => value);
  return `#${new URLSearchParams(entries).toString()}`;
}

export const linkTo = (changes: Route): string => hashOf({ ...route(), ...changes });

/** Keeps nothing of the present place but the token. */
export const linkAfresh = (target: Route): string => hashOf({ token: route().token, ...target });

export function go(changes: Route): void {
  location.hash = linkTo(changes);
}

export function openRun({ run }: { run: string }): void {
  location.hash = linkAfresh({ run });
}

export function useRoute(): Route {
  const [current, setCurrent] = useState(route);
  useEffect(() => {
    const update = (): void => {
      setCurrent(route());
    };
    addEventListener("hashchange", update);
    return () => {
      removeEventListener("hashchange", update);
    };
  }, []);
  return current;
}
