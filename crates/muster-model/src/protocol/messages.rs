//! Anthropic Messages: requests with cache marks, and streams of content blocks.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{
    Decoder, Progress, Target, messages_schema, parse, room_for_part, text_of, tokens, unterminated,
};
use crate::conversation::Raw;
use crate::escaped::ResultText;
use crate::{Message, ModelError, OnText, Reply, Request, Stop, ToolCall, Usage};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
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
        content: ResultText<'a>,
        is_error: bool,
    },
    #[serde(untagged)]
    Raw(&'a Value),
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
                    content: ResultText::Plain(result),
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
    let schema = request
        .schema
        .filter(|_| target.quirks.json_schema)
        .and_then(messages_schema::accepted_form);
    let body = Body {
        model: &target.model,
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
        output_config: schema
            .map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})),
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
    let Some(Value::Array(blocks)) = reply.raw_for(&target.provider) else {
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

struct OpenBlock {
    index: Value,
    block: Value,
    partial_json: String,
}

#[derive(Default)]
pub(super) struct MessagesDecoder {
    provider: String,
    blocks: Vec<OpenBlock>,
    stop_reason: String,
    explanation: String,
    /// As this API counts it: `input` leaves out the cached tokens.
    usage: Usage,
    size: usize,
}

impl MessagesDecoder {
    pub fn new(provider: &str) -> Self {
        Self {
            provider: provider.to_owned(),
            ..Self::default()
        }
    }

    fn note_usage(&mut self, usage: &Value) {
        for (name, count) in [
            ("input_tokens", &mut self.usage.input),
            ("output_tokens", &mut self.usage.output),
            ("cache_read_input_tokens", &mut self.usage.cache_read),
            ("cache_creation_input_tokens", &mut self.usage.cache_write),
        ] {
            if tokens(&usage[name]) > 0 {
                *count = tokens(&usage[name]);
            }
        }
    }

    fn block_delta(&mut self, index: &Value, delta: &Value, on_text: OnText<'_>) {
        let Some(open) = self.blocks.iter_mut().rfind(|open| open.index == *index) else {
            return;
        };
        let Some(block) = open.block.as_object_mut() else {
            return;
        };
        let field = match text_of(&delta["type"]) {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "signature_delta" => "signature",
            "input_json_delta" => "partial_json",
            _ => return,
        };
        let piece = text_of(&delta[field]);
        self.size += piece.len();
        match field {
            "partial_json" => open.partial_json.push_str(piece),
            "signature" => drop(block.insert(field.to_owned(), piece.into())),
            _ => {
                if let Value::String(all) = block.entry(field).or_insert_with(|| "".into()) {
                    all.push_str(piece);
                }
            }
        }
        if field == "text" {
            on_text(piece);
        }
    }
}

impl Decoder for MessagesDecoder {
    fn event(&mut self, data: &str, on_text: OnText<'_>) -> Result<Progress, ModelError> {
        let event: Value = parse(data)?;
        match text_of(&event["type"]) {
            "message_start" => self.note_usage(&event["message"]["usage"]),
            "content_block_start" => {
                room_for_part(self.blocks.len())?;
                self.size += data.len();
                let (index, block) = (event["index"].clone(), event["content_block"].clone());
                self.blocks.push(OpenBlock {
                    index,
                    block,
                    partial_json: String::new(),
                });
            }
            "content_block_delta" => self.block_delta(&event["index"], &event["delta"], on_text),
            "message_delta" => {
                self.note_usage(&event["usage"]);
                if let Some(reason) = event["delta"]["stop_reason"].as_str() {
                    self.stop_reason = reason.to_owned();
                    self.explanation =
                        text_of(&event["delta"]["stop_details"]["explanation"]).to_owned();
                }
            }
            "message_stop" => return Ok(Progress::Ended),
            _ if event["type"] == "error" || event["error"].is_object() => {
                return Err(ModelError::from_event(&event));
            }
            _ => {}
        }
        Ok(Progress::Open)
    }

    fn size(&self) -> usize {
        self.size
    }

    fn usage(&self) -> Usage {
        Usage {
            input: self.usage.input + self.usage.cache_read + self.usage.cache_write,
            ..self.usage
        }
    }

    fn finish(self: Box<Self>, progress: Progress) -> Result<Reply, ModelError> {
        if progress == Progress::Open {
            return Err(unterminated());
        }
        let usage = self.usage();
        let stop = match self.stop_reason.as_str() {
            "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Stop::Cut,
            "refusal" => {
                return Ok(Reply::text(self.explanation)
                    .with_stop(Stop::Refused)
                    .with_usage(usage));
            }
            // Nothing in it can be used, but it was paid for.
            "schema_enforcement_failed" => return Ok(Reply::default().with_usage(usage)),
            _ => Stop::Finished,
        };
        let mut reply = Reply {
            stop,
            usage,
            ..Reply::default()
        };
        let (mut items, mut opaque) = (Vec::new(), false);
        for OpenBlock {
            block,
            partial_json,
            ..
        } in self.blocks
        {
            match text_of(&block["type"]) {
                "text" => {
                    reply.text.push_str(text_of(&block["text"]));
                    items.extend((!text_of(&block["text"]).trim().is_empty()).then_some(block));
                }
                "tool_use" => {
                    let arguments = match partial_json.is_empty() {
                        true => super::arguments_of(&block["input"]).into_owned(),
                        false => partial_json,
                    };
                    let (id, name) = (
                        text_of(&block["id"]).to_owned(),
                        text_of(&block["name"]).to_owned(),
                    );
                    reply.calls.push(ToolCall {
                        id,
                        name,
                        arguments,
                    });
                    // Only its place among the blocks: the call itself is stored once, in `calls`.
                    items.push(json!({"type": "tool_use"}));
                }
                "" => {}
                _ => {
                    opaque = true;
                    items.push(block);
                }
            }
        }
        reply.raw = opaque.then_some(Raw {
            provider: self.provider,
            items: items.into(),
        });
        Ok(reply)
    }
}
