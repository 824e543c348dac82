//! Verdicts: the last line of a reply, and never a guess at its prose.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::agent::{Expect, Outcome};

/// The verdicts that one request accepts, each with when to give it.
pub(super) type Verdicts = &'static [(&'static str, &'static str)];

pub(super) const PLAN_READY: &str = "PLAN_READY";
pub(super) const APPROVED: &str = "APPROVED";
pub(super) const EXECUTION_DONE: &str = "EXECUTION_DONE";
pub(super) const BLOCKED: &str = "BLOCKED";
pub(super) const PASS: &str = "PASS";
pub(super) const FINAL_ACCEPT: &str = "FINAL_ACCEPT";

pub(super) const ON_PLANNING: Verdicts = &[(PLAN_READY, "the plan is written")];
pub(super) const ON_REVIEW: Verdicts = &[
    (APPROVED, "the plan will work"),
    ("NEEDS_REVISION", "it will not"),
];
pub(super) const ON_EXECUTION: Verdicts = &[
    (EXECUTION_DONE, "the work is done"),
    (BLOCKED, "only a person can unblock you"),
];
pub(super) const ON_VERIFYING: Verdicts =
    &[(PASS, "every criterion is met"), ("FAIL", "one is not")];
pub(super) const ON_ACCEPTING: Verdicts = &[
    (FINAL_ACCEPT, "the task is done"),
    ("FINAL_REJECT", "it is not"),
];

fn choices(verdicts: Verdicts) -> String {
    verdicts
        .iter()
        .map(|(word, when)| format!("{word} if {when}"))
        .collect::<Vec<_>>()
        .join(", or ")
}

pub(super) fn instruction(verdicts: Verdicts) -> String {
    format!(
        "End your reply with a line that has only your verdict: {}.",
        choices(verdicts)
    )
}

/// The reply without its verdict, and the verdict.
fn split(text: &str, verdicts: Verdicts) -> Option<(&str, &'static str)> {
    let text = text.trim_end();
    let (prose, last) = text.rsplit_once('\n').unwrap_or(("", text));
    let json: Value =
        serde_json::from_str(text.trim_matches('`').trim_start_matches("json")).unwrap_or_default();
    let (prose, word) = match json["verdict"].as_str() {
        Some(word) => ("", word),
        None => (
            prose,
            last.trim_matches(|c: char| c.is_whitespace() || "*_`".contains(c)),
        ),
    };
    verdicts
        .iter()
        .find(|(known, _)| *known == word)
        .map(|(known, _)| (prose, *known))
}

pub(crate) fn expect(first: &str) -> Expect<'static> {
    let all = [
        ON_PLANNING,
        ON_REVIEW,
        ON_EXECUTION,
        ON_VERIFYING,
        ON_ACCEPTING,
    ];
    let verdicts = all
        .into_iter()
        .find(|verdicts| verdicts.iter().any(|(word, _)| *word == first))
        .unwrap_or_default();
    let words: Vec<&str> = verdicts.iter().map(|(word, _)| *word).collect();
    let again = move || {
        format!(
            "The reply did not end with a verdict.\nReply with only {{\"verdict\": \"…\"}}: {}.",
            choices(verdicts)
        )
    };
    Expect {
        read: Box::new(move |text| {
            split(text, verdicts)
                .map(|(_, word)| json!({"verdict": word}))
                .ok_or_else(again)
        }),
        repairs: 1,
        schema: json!({
            "type": "object",
            "properties": {"verdict": {"type": "string", "enum": words}},
            "required": ["verdict"],
            "additionalProperties": false,
        }),
        schema_helps_at_once: false,
    }
}

/// What an agent said in one step.
#[derive(Debug, Clone, Default)]
pub(super) struct Said {
    pub agent: &'static str,
    /// Without the verdict, which would tell the next agent of a verdict that it cannot give.
    pub words: String,
    pub verdict: Option<&'static str>,
    pub acted: bool,
    pub written: BTreeSet<String>,
}

impl Said {
    pub fn new(agent: &'static str, outcome: Outcome, verdicts: Verdicts) -> Self {
        let found = split(&outcome.text, verdicts).filter(|_| outcome.failure.is_none());
        let mut words = outcome
            .draft
            .as_deref()
            .or(found.map(|(prose, _)| prose))
            .unwrap_or(&outcome.text)
            .trim()
            .to_owned();
        words.extend(
            outcome
                .failure
                .map(|failure| format!("\n\n(No verdict: {})", failure.message)),
        );
        Self {
            agent,
            words,
            verdict: found.map(|(_, word)| word),
            acted: outcome.acted,
            written: outcome.written,
        }
    }

    pub fn is(&self, verdict: &str) -> bool {
        self.verdict == Some(verdict)
    }

    pub fn verdict(&self) -> &'static str {
        self.verdict.unwrap_or("no verdict")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_last_line_is_a_verdict() {
        for text in [
            "Fine.\nPASS",
            "Fine.\r\n**PASS**\r\n\r\n",
            "`PASS`",
            "FAIL\n_PASS_",
            "```json\n{\"verdict\": \"PASS\"}\n```",
        ] {
            assert_eq!(
                split(text, ON_VERIFYING).map(|(_, word)| word),
                Some(PASS),
                "{text}"
            );
        }
        for text in [
            "PASS\nBut wait.",
            "It is not a PASS",
            "PASSED",
            "APPROVED",
            "~~PASS~~",
            "Say {\"verdict\": \"PASS\"} now",
            "",
        ] {
            assert_eq!(split(text, ON_VERIFYING), None, "{text}");
        }
    }
}
