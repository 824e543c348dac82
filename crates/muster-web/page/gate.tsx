// An open gate, with the choices that the view gives for it.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useAction } from "./controls";
import { exported } from "./source";
import { Markdown, Problem, Verbatim } from "./text";
import type { Gate, GateChoice } from "./types";

const BUTTONS = {
  approved: { label: "Approve", action: "approve" },
  rejected: { label: "Reject", action: "reject" },
  answered: { label: "Answer", action: "answer" },
};

const isAlways = (offered: GateChoice): boolean => offered.choice === "answered" && offered.message === null;
const labelOf = (offered: GateChoice): string => (isAlways(offered) ? "Always" : BUTTONS[offered.choice].label);

/** One choice for each button. Where a button has two, the message decides which it makes. */
function choicesNow(gate: Gate, hasMessage: boolean): GateChoice[] {
  const byButton = Map.groupBy(gate.choices, (offered) => offered.choice);
  return [...byButton.values()].flatMap((offers) =>
    offers.length === 1 ? offers : offers.filter((offered) => (offered.message !== null) === hasMessage),
  );
}

export function GateCard({ run, gate, changed }: { run: string; gate: Gate; changed: () => void }): VNode {
  const [message, setMessage] = useState("");
  const { act, isBusy, error } = useAction(run, changed);
  const hasMessage = message.trim() !== "";
  const choices = choicesNow(gate, hasMessage);
  const worded = gate.choices.find((offered) => offered.message !== null);
  const decide = (chosen: GateChoice): void => {
    if (chosen.cancels_run && !confirm("This cancels the run for good. Go on?")) return;
    act(BUTTONS[chosen.choice].action, { gate: gate.id, message: isAlways(chosen) ? "always" : message });
  };
  return (
    <section class="gate" aria-label={`${gate.kind} gate`}>
      <h2>Waiting for you: {gate.kind.replace("_", " ")}</h2>
      {/* Markdown can hide text, so what will be carried out is shown as written. */}
      {["delivery", "escalation"].includes(gate.kind) ? (
        <Markdown text={gate.prompt} />
      ) : (
        <Verbatim text={gate.prompt} />
      )}
      {!exported && (
        <fieldset disabled={isBusy}>
          <textarea
            rows={1}
            aria-label="Message"
            placeholder={worded?.message ? `Type ${worded.message}` : "A message, if you like"}
            value={message}
            onInput={(event) => {
              setMessage(event.currentTarget.value);
            }}
          />
          {choices.map((offered, index) => (
            <button
              key={offered.choice}
              class={index === 0 ? "primary" : ""}
              disabled={offered.message !== null && !hasMessage}
              onClick={() => {
                decide(offered);
              }}
            >
              {labelOf(offered)}
            </button>
          ))}
        </fieldset>
      )}
      <p class="hint">{choices.map((offered) => `${labelOf(offered)} will ${offered.effect}.`).join(" ")}</p>
      <Problem error={error} />
    </section>
  );
}
