//! A tool call that a model wrote into its text, because the server did not parse it. Nothing has run.

use muster_model::ToolSpec;
use serde_json::Value;

use super::form::json_values;
use crate::types::text::is_quoted;

/// How the chat templates of local models start a call.
const MARKERS: [&str; 9] = [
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

/// `answers_in_json` is for an agent whose answer could rightly look like a call.
pub(super) fn has_a_call(text: &str, tools: &[ToolSpec], answers_in_json: bool) -> bool {
    let names_a_tool = |text: &str| tools.iter().any(|tool| text.contains(&tool.name));
    if !names_a_tool(text) {
        return false;
    }
    let mut markers = MARKERS
        .iter()
        .flat_map(|marker| text.match_indices(marker).take(MOST_MARKERS));
    markers.any(|(at, _)| !is_quoted(&text[..at]) && names_a_tool(&text[at..]))
        || (!answers_in_json && ends_with_a_call(text, tools))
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
            "<function=bash>\n<parameter=command>ls".to_owned(),
            "[TOOL_CALLS]bash[ARGS]{}".to_owned(),
        ] {
            assert!(has_a_call(&text, &tools, false), "{text}");
        }
        for text in [
            format!("The parser now reads {call} as a call."),
            call.replace("bash", "weather"),
            "It reads `<tool_call>` tags, as bash showed.".to_owned(),
        ] {
            assert!(!has_a_call(&text, &tools, false), "{text}");
        }
        assert!(!has_a_call(call, &tools, true));
    }
}
