//! Anthropic Messages requests, with their cache marks.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Target, messages_schema, text_of};
use crate::escaped::ResultText;
use crate::{Effort, Message, Protocol, Reply, Request, ToolCall, ToolResult};

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'a str>,
    stream: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<Value>,
    messages: Vec<Turn<'a>>,
    /// Marks the last block, so that the next turn reads this one from the cache.
    cache_control: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    output_config: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    max_tokens: u64,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: ResultContent<'a>,
        is_error: bool,
    },
    #[serde(untagged)]
    Raw(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum ResultContent<'a> {
    Text(ResultText<'a>),
    WithImages(Vec<Value>),
}

fn content_of(result: &ToolResult) -> ResultContent<'_> {
    if result.images.is_empty() {
        return ResultContent::Text(ResultText::Plain(result));
    }
    let mut blocks = vec![json!({"type": "text", "text": result.text})];
    for image in &result.images {
        let source =
            json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
        blocks.push(json!({"type": "image", "source": source}));
    }
    ResultContent::WithImages(blocks)
}

fn output_config(request: &Request<'_>, target: &Target) -> Map<String, Value> {
    let mut config = Map::new();
    let schema = request.schema.filter(|_| target.quirks.json_schema);
    if let Some(schema) = schema.and_then(messages_schema::accepted_form) {
        let format = json!({"type": "json_schema", "schema": schema});
        config.insert("format".to_owned(), format);
    }
    if let Some(effort) = target.effort(request) {
        config.insert("effort".to_owned(), json!(effort.max(Effort::Low)));
    }
    config
}

pub(super) fn encode(request: &Request<'_>, target: &Target) -> serde_json::Result<Vec<u8>> {
    let mut messages: Vec<Turn<'_>> = Vec::new();
    for message in request.messages {
        let (role, content) = match message {
            Message::User(text) => ("user", vec![Block::Text { text }]),
            Message::Assistant(reply) => ("assistant", assistant(reply, target)?),
            Message::Results(results) => {
                let blocks = results.iter().map(|result| Block::ToolResult {
                    tool_use_id: call_id(&result.call_id),
                    content: content_of(result),
                    is_error: result.is_error,
                });
                ("user", blocks.collect())
            }
        };
        match messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.extend(content),
            None => messages.push(Turn { role, content }),
        }
    }
    let mark = json!({"type": "ephemeral"});
    let tools = request.tools.iter().map(|t| Tool {
        name: &t.name,
        description: &t.description,
        input_schema: &t.parameters,
    });
    let is_on_vertex = target.is_claude_on_vertex();
    let body = Body {
        model: (!is_on_vertex).then_some(&target.model),
        anthropic_version: is_on_vertex.then(|| target.anthropic_version()),
        stream: true,
        tools: tools.collect(),
        // This mark lets all tasks of one agent share the tools and the system prompt.
        system: (!request.system.trim().is_empty())
            .then(|| json!([{"type": "text", "text": request.system, "cache_control": mark}])),
        messages,
        cache_control: &mark,
        // The tools stay in the request: thinking signatures are bound to them.
        tool_choice: (request.schema.is_some() && !request.tools.is_empty())
            .then(|| json!({"type": "none"})),
        output_config: output_config(request, target),
        temperature: request.temperature,
        max_tokens: request.max_output_tokens,
    };
    super::to_bytes(&body, request)
}

fn assistant<'a>(reply: &'a Reply, target: &Target) -> serde_json::Result<Vec<Block<'a>>> {
    let tool_use = |call: &'a ToolCall| {
        let input = serde_json::from_str(call.replayed_arguments())?;
        Ok(Block::ToolUse {
            id: call_id(&call.id),
            name: &call.name,
            input,
        })
    };
    let Some(Value::Array(blocks)) = reply.raw_for(&target.provider, Protocol::Messages) else {
        let text = reply.replayed_text().map(|text| Ok(Block::Text { text }));
        return text
            .into_iter()
            .chain(reply.calls.iter().map(tool_use))
            .collect();
    };
    let mut calls = reply.calls.iter();
    let replayed = |block: &'a Value| match text_of(&block["type"]) {
        "tool_use" => calls.next().map(tool_use),
        _ => Some(Ok(Block::Raw(block))),
    };
    blocks.iter().filter_map(replayed).collect()
}

/// After a fallback the history may hold ids with characters that this API refuses.
fn call_id(id: &str) -> Cow<'_, str> {
    let refused = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
    if id.contains(refused) {
        id.replace(refused, "_").into()
    } else {
        id.into()
    }
}
