//! Verdicts: the last line of a reply, and never a guess at its prose.

use serde_json::{Value, json};

use super::{Expect, Misfit};

/// Each word that may be given, with when to give it.
type Verdicts = [(String, String)];

fn choices(verdicts: &Verdicts) -> String {
    let choices: Vec<String> = verdicts
        .iter()
        .map(|(word, when)| format!("{word} if {when}"))
        .collect();
    choices.join(", or ")
}

pub(crate) fn instruction(verdicts: &Verdicts) -> String {
    format!(
        "End your reply with a line that has only your verdict: {}.",
        choices(verdicts)
    )
}

/// The reply without its verdict, and the verdict.
pub(crate) fn split<'a, 'b>(text: &'a str, verdicts: &'b Verdicts) -> Option<(&'a str, &'b str)> {
    let text = text.trim_end();
    let json: Value =
        serde_json::from_str(text.trim_matches('`').trim_start_matches("json")).unwrap_or_default();
    let (prose, word) = match json["verdict"].as_str() {
        Some(word) => ("", word),
        None => {
            let (prose, last) = text.rsplit_once('\n').unwrap_or(("", text));
            (
                prose,
                last.trim_matches(|c: char| c.is_whitespace() || "*_`".contains(c)),
            )
        }
    };
    let (known, _) = verdicts.iter().find(|(known, _)| known == word)?;
    Some((prose, known))
}

pub(super) fn expect(verdicts: Vec<(String, String)>) -> Expect<'static> {
    let words: Vec<&String> = verdicts.iter().map(|(word, _)| word).collect();
    let schema = json!({
        "type": "object",
        "properties": {"verdict": {"type": "string", "enum": words}},
        "required": ["verdict"],
        "additionalProperties": false,
    });
    let read = move |text: &str| match split(text, &verdicts) {
        Some((_, word)) => Ok(json!({"verdict": word})),
        None => Err(Misfit {
            what: "The reply did not end with a verdict.".to_owned(),
            request: format!(
                "Reply with only {{\"verdict\": \"…\"}}: {}.",
                choices(&verdicts)
            ),
        }),
    };
    Expect {
        read: Box::new(read),
        repairs: 1,
        schema,
        schema_helps_at_once: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_last_line_is_a_verdict() {
        let verdicts = ["PASS", "FAIL"].map(|word| (word.to_owned(), String::new()));
        for text in [
            "Fine.\nPASS",
            "Fine.\r\n**PASS**\r\n\r\n",
            "`PASS`",
            "FAIL\n_PASS_",
            "```json\n{\"verdict\": \"PASS\"}\n```",
        ] {
            assert_eq!(
                split(text, &verdicts).map(|(_, word)| word),
                Some("PASS"),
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
            assert_eq!(split(text, &verdicts), None, "{text}");
        }
    }
}
