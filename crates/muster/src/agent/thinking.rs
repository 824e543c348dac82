//! Reasoning that a server leaves in a reply's text. It has drafts, so nothing may be read from it.

use crate::types::text::is_quoted;

const TAGS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
];
/// Only so many are looked at, so that no reply takes quadratic time.
const MOST_TAGS: usize = 200;

pub(super) fn without_thinking(mut text: String) -> String {
    for (open, close) in TAGS {
        if text.contains(open) || text.contains(close) {
            let answer = without_blocks(after_unopened_block(&text, open, close), open, close);
            if answer.len() < text.len() {
                text = answer.trim_start().to_owned();
            }
        }
    }
    text
}

/// Where `tag` first stands as a tag, and not in an answer that speaks of it.
fn find_tag(text: &str, tag: &str) -> Option<usize> {
    let is_a_word = |at: usize| {
        let after = &text[at + tag.len()..];
        let before = text[..at].strip_suffix(' ').unwrap_or_default();
        before.ends_with(char::is_alphabetic) && after.starts_with([' ', '.', ','])
    };
    text.match_indices(tag)
        .take(MOST_TAGS)
        .map(|(at, _)| at)
        .find(|at| !is_quoted(&text[..*at]) && !is_a_word(*at))
}

/// Some chat templates put the opening tag into the prompt.
fn after_unopened_block<'a>(text: &'a str, open: &str, close: &str) -> &'a str {
    match find_tag(text, close) {
        Some(end) if !text[..end].contains(open) => &text[end + close.len()..],
        _ => text,
    }
}

fn without_blocks(mut rest: &str, open: &str, close: &str) -> String {
    let mut answer = String::new();
    while let Some(start) = find_tag(rest, open) {
        answer.push_str(&rest[..start]);
        // A block that never ends was cut off, and is thinking to its end.
        rest = rest[start..]
            .split_once(close)
            .map_or("", |(_, after)| after);
    }
    answer + rest
}

#[cfg(test)]
mod tests {
    use super::without_thinking;

    #[test]
    fn thinking_is_dropped_however_it_is_marked() {
        for (text, answer) in [
            ("<think>PASS? \"```</think>\n\nFAIL", "FAIL"),
            (" <think> a </think> <think>b</think>FAIL", "FAIL"),
            ("PASS, I guess.\n</think>\nFAIL", "FAIL"),
            ("No, it fails.</think>FAIL", "FAIL"),
            ("Sure. <think> PASS </think>FAIL", "Sure. FAIL"),
            ("[THINK]PASS[/THINK]FAIL", "FAIL"),
            ("<thought>PASS</thought>FAIL", "FAIL"),
            ("<think>So far:\nPASS", ""),
        ] {
            assert_eq!(without_thinking(text.to_owned()), answer, "{text}");
        }
    }

    #[test]
    fn an_answer_about_the_tags_is_kept() {
        for text in [
            "It strips `<think>` and `</think>`.",
            " The parser drops <think> and </think> tags.",
            "```\n<think>a</think>\n```",
            r#"{"sample": "<think>a</think>"}"#,
        ] {
            assert_eq!(without_thinking(text.to_owned()), text);
        }
    }
}
