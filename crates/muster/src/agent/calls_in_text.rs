//! A tool call that a model wrote into its text, because the server did not parse it. Nothing has run.

use muster_model::ToolSpec;
use serde_json::Value;

use super::form::json_values;
use crate::types::text::is_quoted;

/// How the chat templates of local models start a call.
const MARKERS: [&str; 11] = [
    "<tools>",
    "to=functions.",
    "<tool_call>",
    "<|tool_call",
    "<function=",
    "<function_call>",
    "<invoke name=",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|python_tag|>",
    "<｜tool▁call▁begin｜>",
];
const MOST_MARKERS: usize = 200;

/// How much it takes for a text to count as a call.
#[derive(Clone, Copy)]
pub(super) enum Doubt {
    /// Its answer is JSON, which could rightly look like a call.
    AnswersInJson,
    /// It has made real calls, so its server parses them.
    HasCalled,
    NeverCalled,
}

pub(super) fn has_a_call(text: &str, tools: &[ToolSpec], doubt: Doubt) -> bool {
    if tools.is_empty() {
        return false;
    }
    has_a_marker(text, tools)
        || match doubt {
            Doubt::AnswersInJson => false,
            Doubt::HasCalled => ends_with_a_call(text, tools),
            Doubt::NeverCalled => tools.iter().any(|tool| has_the_shape_of(text, &tool.name)),
        }
}

fn has_a_marker(text: &str, tools: &[ToolSpec]) -> bool {
    let text = text.trim_start();
    let unfenced = match text.split_once('\n') {
        Some((first, rest)) if first.starts_with("```") => rest,
        _ => text,
    };
    if MARKERS.iter().any(|marker| unfenced.starts_with(marker)) {
        return true;
    }
    let mut markers = MARKERS
        .iter()
        .flat_map(|marker| text.match_indices(marker).take(MOST_MARKERS));
    markers.any(|(at, _)| {
        let (before, after) = text.split_at(at);
        !is_quoted(before, after) && tools.iter().any(|tool| after.contains(&tool.name))
    })
}

/// In JSON, which may be broken, or in Python.
fn has_the_shape_of(text: &str, tool: &str) -> bool {
    if !text.contains(tool) {
        return false;
    }
    let packed: String = text.split_whitespace().collect();
    let is_in_json = packed.contains(&format!(r#""name":"{tool}""#))
        && (packed.contains(r#""arguments":"#) || packed.contains(r#""parameters":"#));
    let is_in_python = |line: &str| {
        let arguments = line.trim_start_matches('[').strip_prefix(tool);
        let first = arguments.and_then(|rest| rest.strip_prefix('(')?.split_once('='));
        first.is_some_and(|(name, _)| name.chars().all(|c| c.is_alphabetic() || c == '_'))
    };
    is_in_json || text.lines().any(is_in_python)
}

fn ends_with_a_call(text: &str, tools: &[ToolSpec]) -> bool {
    let end = text.trim_end_matches(|c: char| c.is_whitespace() || c == '`');
    let is_a_call = |value: &Value| {
        let call = value.get(0).unwrap_or(value);
        let call = call.get("function").unwrap_or(call);
        let has_arguments = ["arguments", "parameters"]
            .iter()
            .any(|key| call.get(key).is_some());
        has_arguments && tools.iter().any(|tool| call["name"] == tool.name)
    };
    end.ends_with(['}', ']']) && json_values(text).last().is_some_and(is_a_call)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_told_from_an_answer_that_mentions_one() {
        let tools = [ToolSpec::new("bash", "", Value::Null)];
        let call = r#"{"name": "bash", "arguments": {"command": "ls"}}"#;
        for text in [
            format!("<tool_call>\n{call}\n</tool_call>\nDone."),
            format!("I will look.\n```json\n{call}\n```"),
            format!("[{call}]"),
            format!("```xml\n<tool_call>\n{call}\n</tool_call>\n```"),
            format!("<tools>\n{call}\n</tools>"),
            r#"<tool_call>{"name": "shell"}</tool_call>"#.to_owned(),
            "<|channel|>commentary to=functions.bash <|message|>{}".to_owned(),
            "<function=bash>\n<parameter=command>ls".to_owned(),
            "[TOOL_CALLS]bash[ARGS]{}".to_owned(),
        ] {
            assert!(has_a_call(&text, &tools, Doubt::HasCalled), "{text}");
        }
        for text in [
            format!("The parser now reads {call} as a call."),
            call.replace("bash", "weather"),
            "It reads `<tool_call>` tags, as bash showed.".to_owned(),
        ] {
            assert!(!has_a_call(&text, &tools, Doubt::HasCalled), "{text}");
        }
        assert!(!has_a_call(call, &tools, Doubt::AnswersInJson));
        for (text, is_a_call) in [
            (format!("```json\n{call}\n```\nThis lists them."), true),
            (format!(r#"{{"tool_calls": [{call}]}}"#), true),
            (call.replace("ls", r#"echo "hi""#), true),
            (r#"[bash(command="ls")]"#.to_owned(), true),
            ("bash(1) says that x=1 sets x.".to_owned(), false),
        ] {
            let found = has_a_call(&text, &tools, Doubt::NeverCalled);
            assert_eq!(found, is_a_call, "{text}");
        }
    }
}
