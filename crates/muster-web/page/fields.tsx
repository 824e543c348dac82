// Fields whose text outlives them.

import type { VNode } from "preact";

interface Props {
  label: string;
  placeholder: string;
  /** From `useTypedText`. */
  state: [string, (text: string) => void];
  rows?: number;
}

export function TextBox({ label, placeholder, state: [text, setText], rows = 1 }: Props): VNode {
  return (
    <textarea
      rows={rows}
      aria-label={label}
      placeholder={placeholder}
      value={text}
      onInput={(event) => {
        setText(event.currentTarget.value);
      }}
    />
  );
}

export function SearchBox({ label, placeholder, state: [text, setText] }: Props): VNode {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={placeholder}
      value={text}
      onInput={(event) => {
        setText(event.currentTarget.value);
      }}
    />
  );
}

/** Whether each word of `query` is in one of the texts. */
export function matches(query: string, texts: (string | null)[]): boolean {
  const all = texts.join(" ").toLowerCase();
  return query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}

export function linesOf(text: string): string[] {
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
}

/** A form's `onSubmit` that stays on the page. */
export const submitting =
  (submit: () => Promise<void>) =>
  (event: Event): void => {
    event.preventDefault();
    void submit();
  };
