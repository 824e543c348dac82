// What the page shows is named after the `#`, with the token, so nothing is stored and nothing reaches the server.

import { useEffect, useState } from "preact/hooks";

export type Route = Partial<Record<"token" | "run" | "view" | "task", string>>;

export const route = (): Route => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function linkTo(changes: Route): string {
  const entries = Object.entries({ ...route(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries).toString()}`;
}

export function go(changes: Route): void {
  location.hash = linkTo(changes);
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
