// Text from people, models and tools. None of it can become markup of its own choosing.

import MarkdownIt from "markdown-it";
import type { ComponentChildren, VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Spend } from "./types";

// Raw HTML is escaped, and an image stays a link, so that no reply can make the browser fetch anything.
const markdown = new MarkdownIt({ html: false, breaks: true }).disable("image");
markdown.renderer.rules.link_open = (tokens, index, options, _, renderer) => {
  tokens[index]?.attrSet("target", "_blank");
  tokens[index]?.attrSet("rel", "noopener noreferrer");
  return renderer.renderToken(tokens, index, options);
};

export function Markdown({ text }: { text: string }): VNode {
  const html = useMemo(() => markdown.render(text), [text]);
  return <div class="prose" dangerouslySetInnerHTML={{ __html: html }} />;
}

/** Exactly as written. The marks that reorder text are made visible, since they can disguise a command. */
export function Verbatim({ text }: { text: string }): VNode {
  return <pre tabIndex={0}>{text.replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd")}</pre>;
}

export function Badge({ status }: { status: string }): VNode {
  return <span class={`badge ${status}`}>{status}</span>;
}

export function Empty({ children }: { children: ComponentChildren }): VNode {
  return <p class="empty">{children}</p>;
}

export function Problem({ error }: { error?: string }): VNode | null {
  return error ? (
    <p class="problem" role="alert">
      {error}
    </p>
  ) : null;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (tokens: number): string => compact.format(tokens);
export const tokensOf = (spend: Spend): number => spend.input_tokens + spend.output_tokens;
export const dollars = (cost: number | null): string =>
  cost === null ? "cost unknown" : `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;

export function duration(millis: number): string {
  const seconds = Math.round(millis / 1000);
  if (seconds < 60) return `${(millis / 1000).toFixed(seconds < 10 ? 1 : 0)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  const minutes = Math.round(seconds / 60);
  return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}
