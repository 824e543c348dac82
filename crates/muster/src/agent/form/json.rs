//! Finding the JSON in a reply.

use serde_json::Value;

/// Only so many brackets are tried as the start of JSON, so that no reply takes quadratic time.
const MOST_STARTS: usize = 200;

/// The JSON in a reply: all of it, or else its fenced blocks, or else what stands among its prose.
pub(crate) fn json_values(text: &str) -> Vec<Value> {
    if let Ok(whole) = serde_json::from_str(text) {
        return vec![whole];
    }
    let blocks = text.split("```").skip(1).step_by(2).take(MOST_STARTS);
    let fenced: Vec<Value> = blocks
        .filter_map(|block| serde_json::from_str(block.trim_start_matches("json")).ok())
        .collect();
    if fenced.is_empty() {
        among_prose(text)
    } else {
        fenced
    }
}

fn among_prose(text: &str) -> Vec<Value> {
    let mut found = Vec::new();
    let mut at = 0;
    for _ in 0..MOST_STARTS {
        let Some(start) = text[at..].find(['{', '[']).map(|offset| at + offset) else {
            break;
        };
        let rest = &text[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let read = match values.next() {
            Some(Ok(value)) => {
                let (json, after) = rest.split_at(values.byte_offset());
                // Prose has `[1]` and `[]` of its own.
                let may_be_prose = json
                    .trim_matches(['[', ']', '{', '}', ' '])
                    .bytes()
                    .all(|byte| byte.is_ascii_digit());
                if !may_be_prose || stands_apart(&text[..start], after) {
                    found.push(value);
                }
                json.len()
            }
            // Going on inside broken JSON would take a fragment of it for the answer.
            Some(Err(error)) if error.is_eof() => break,
            Some(Err(error)) => broken_length(rest, &error),
            None => break,
        };
        at = text.ceil_char_boundary(start + read.max(1));
    }
    found
}

/// How much of `text` belongs to the broken JSON that it starts with.
fn broken_length(text: &str, error: &serde_json::Error) -> usize {
    let lines_before = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let sound = lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let is_meant_as_json = text[1..].trim_start().starts_with(['"', '{']);
    if is_meant_as_json {
        sound.max(bracketed_length(text))
    } else {
        sound
    }
}

/// Whether a value between these texts is alone on its line, alone in a tag, or follows a colon.
fn stands_apart(before: &str, after: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t', '`', '*']);
    let after = after.trim_start_matches([' ', '`', '*', '.']);
    (before.is_empty() || before.ends_with(['\n', ':', '>']))
        && (after.is_empty() || after.starts_with(['\n', '\r', '<']))
}

/// The bytes up to the bracket that closes the first one, or else up to the next line that starts with one.
fn bracketed_length(text: &str) -> usize {
    let mut depth = 0_isize;
    let closing = text.bytes().position(|byte| {
        depth += isize::from(b"{[".contains(&byte)) - isize::from(b"}]".contains(&byte));
        depth == 0
    });
    let next_start = || {
        text.as_bytes()
            .windows(2)
            .position(|pair| matches!(pair, b"\n{" | b"\n["))
    };
    closing
        .or_else(next_start)
        .map_or(text.len(), |index| index + 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::json_values;

    #[test]
    fn json_is_found_among_prose() {
        assert_eq!(
            json_values(r#"As [1] says, {"a": []} it is, [see above]."#),
            [json!({"a": []})]
        );
        assert_eq!(json_values("The primes are [2, 3]."), [json!([2, 3])]);
        assert_eq!(json_values("<think>hm</think>[]"), [json!([])]);
        assert_eq!(
            json_values("Use \"{\" to open.\n{\"a\" : 1} then."),
            [json!({"a": 1})]
        );
        assert_eq!(
            json_values("Not {\"a\": oops}, but\n{\"a\": 1}"),
            [json!({"a": 1})]
        );
    }

    #[test]
    fn neither_a_piece_of_broken_json_nor_the_proses_own_brackets_are_an_answer() {
        for text in [
            r#"[{"id": "a", "note": "say "hi""}, {"id": "b", "needs": []}]"#,
            r#"{"ok": False, "detail": {"ok": true}}"#,
            "I found bugs, so [] would be wrong.",
        ] {
            assert!(json_values(text).is_empty(), "{text}");
        }
    }
}
