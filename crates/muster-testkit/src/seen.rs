use std::collections::BTreeMap;

use muster_model::{Message, Request};
use serde_json::Value;

/// One request, in the same form whichever protocol it came by.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Seen {
    /// Over HTTP, the model's name without its provider.
    pub model: String,
    /// The system prompt.
    pub system: String,
    /// All user text, without tool results.
    pub prompt: String,
    /// The tool results so far, oldest first.
    pub results: Vec<String>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// How many replies the conversation already has.
    pub turn: usize,
    /// The output cap.
    pub max_output_tokens: u64,
    /// Whether a JSON Schema came with it.
    pub has_schema: bool,
    /// The input tokens that the reply reports: one for every four bytes.
    pub input_tokens: u64,
    /// Over HTTP, the path.
    pub path: String,
    /// Over HTTP, the headers.
    pub headers: BTreeMap<String, String>,
    /// Over HTTP, the body.
    pub body: Value,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text_of(content: &Value) -> String {
    let blocks = || {
        items(content)
            .filter_map(|block| block["text"].as_str())
            .collect::<Vec<_>>()
            .join("\n")
    };
    content.as_str().map_or_else(blocks, str::to_owned)
}

impl Seen {
    pub(crate) fn direct(request: &Request<'_>) -> Self {
        let mut seen = Self {
            system: request.system.to_owned(),
            tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
            max_output_tokens: request.max_output_tokens,
            has_schema: request.schema.is_some(),
            input_tokens: (request.system.len() as u64
                + request.messages.iter().map(Message::size).sum::<u64>())
                / 4,
            ..Self::default()
        };
        for message in request.messages {
            match message {
                Message::User(text) => seen.add_to_prompt(text),
                Message::Results(results) => seen
                    .results
                    .extend(results.iter().map(|result| result.text.clone())),
                _ => seen.turn += 1,
            }
        }
        seen
    }

    pub(crate) fn over_http(
        path: &str,
        headers: BTreeMap<String, String>,
        body: Value,
        size: usize,
    ) -> Self {
        let name_of = |tool: &Value| text_of(tool.get("name").unwrap_or(&tool["function"]["name"]));
        let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        let mut seen = Self {
            model: text_of(&body["model"]),
            system: text_of(body.get("system").unwrap_or(&body["instructions"])),
            tools: items(&body["tools"]).map(name_of).collect(),
            max_output_tokens: caps
                .iter()
                .find_map(|cap| body[cap].as_u64())
                .unwrap_or_default(),
            has_schema: ["/response_format", "/output_config/format", "/text/format"]
                .iter()
                .any(|place| body.pointer(place).is_some()),
            input_tokens: size as u64 / 4,
            path: path.to_owned(),
            headers,
            ..Self::default()
        };
        let mut was_from_the_model = false;
        for item in items(body.get("messages").unwrap_or(&body["input"])) {
            let kind = item["role"]
                .as_str()
                .or(item["type"].as_str())
                .unwrap_or_default();
            let is_from_the_model = matches!(kind, "assistant" | "reasoning" | "function_call");
            // In Responses, one reply is several items.
            seen.turn += usize::from(is_from_the_model && !was_from_the_model);
            was_from_the_model = is_from_the_model;
            match kind {
                "system" => seen.system = text_of(&item["content"]),
                "tool" => seen.results.push(text_of(&item["content"])),
                "function_call_output" => seen.results.push(text_of(&item["output"])),
                "user" => {
                    let results =
                        items(&item["content"]).filter(|block| block["type"] == "tool_result");
                    seen.results
                        .extend(results.map(|block| text_of(&block["content"])));
                    seen.add_to_prompt(&text_of(&item["content"]));
                }
                _ => {}
            }
        }
        Self { body, ..seen }
    }

    fn add_to_prompt(&mut self, text: &str) {
        let separator = if self.prompt.is_empty() || text.is_empty() {
            ""
        } else {
            "\n"
        };
        self.prompt.extend([separator, text]);
    }
}
