//! OpenAI Responses: stateless requests that replay every output item, and their streams.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Decoder, Progress, Target, arguments_of, parse, room_for_part, text_of, tokens, unterminated,
};
use crate::conversation::Raw;
use crate::escaped::ResultText;
use crate::{Message, ModelError, OnText, Reply, Request, Stop, ToolCall, ToolSpec, Usage};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    include: [&'static str; 1],
    #[serde(skip_serializing_if = "str::is_empty")]
    prompt_cache_key: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Value>,
    max_output_tokens: u64,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: &'a str,
    },
    FunctionCall {
        #[serde(flatten)]
        other_fields: Option<&'a Value>,
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: ResultText<'a>,
    },
    #[serde(untagged)]
    Raw(&'a Value),
}

pub(super) fn encode(request: &Request<'_>, target: &Target) -> serde_json::Result<Vec<u8>> {
    let mut input = Vec::new();
    for message in request.messages {
        match message {
            Message::User(content) => input.push(Item::Message {
                role: "user",
                content,
            }),
            Message::Assistant(reply) => input.extend(assistant(reply, target)),
            Message::Results(results) => {
                input.extend(results.iter().map(|r| Item::FunctionCallOutput {
                    call_id: &r.call_id,
                    output: ResultText::Flagged(r),
                }));
            }
        }
    }
    let schema = request
        .schema
        .filter(|schema| target.quirks.json_schema && schema["type"] == "object");
    let body = Body {
        model: &target.model,
        stream: true,
        store: false,
        include: ["reasoning.encrypted_content"],
        prompt_cache_key: request.cache_key,
        instructions: request.system,
        tools: request.tools.iter().map(|spec| Tool { spec, strict: false }).collect(),
        input,
        tool_choice: (request.schema.is_some() && !request.tools.is_empty()).then_some("none"),
        text: schema
            .map(|s| json!({"format": {"type": "json_schema", "name": "answer", "strict": false, "schema": s}})),
        max_output_tokens: request.max_output_tokens,
    };
    super::to_bytes(&body, request)
}

fn assistant<'a>(reply: &'a Reply, target: &Target) -> Vec<Item<'a>> {
    let function_call = |call: &'a ToolCall, other_fields: Option<&'a Value>| Item::FunctionCall {
        other_fields,
        call_id: &call.id,
        name: &call.name,
        arguments: call.replayed_arguments(),
    };
    let Some(Value::Array(items)) = reply.raw_for(&target.provider) else {
        let text = reply.replayed_text().map(|content| Item::Message {
            role: "assistant",
            content,
        });
        return text
            .into_iter()
            .chain(reply.calls.iter().map(|call| function_call(call, None)))
            .collect();
    };
    let mut calls = reply.calls.iter();
    let replayed = |item: &'a Value| match item.get("call") {
        Some(fields) => calls.next().map(|call| function_call(call, Some(fields))),
        None => Some(Item::Raw(item)),
    };
    items.iter().filter_map(replayed).collect()
}

#[derive(Default)]
pub(super) struct ResponsesDecoder {
    provider: String,
    items: Vec<Value>,
    response: Value,
    usage: Usage,
    cut: bool,
    streamed: usize,
    stored: usize,
}

impl ResponsesDecoder {
    pub fn new(provider: &str) -> Self {
        Self {
            provider: provider.to_owned(),
            ..Self::default()
        }
    }

    fn note_usage(&mut self, usage: &Value) {
        let details = &usage["input_tokens_details"];
        let reported = Usage {
            input: tokens(&usage["input_tokens"]),
            output: tokens(&usage["output_tokens"]),
            cache_read: tokens(&details["cached_tokens"]),
            cache_write: tokens(&details["cache_write_tokens"]),
        };
        if reported.total() > 0 {
            self.usage = reported;
        }
    }
}

impl Decoder for ResponsesDecoder {
    fn event(&mut self, data: &str, on_text: OnText<'_>) -> Result<Progress, ModelError> {
        let mut event: Value = parse(data)?;
        let mut take = |field: &str| event.get_mut(field).map(Value::take).unwrap_or_default();
        let (delta, item, response) = (take("delta"), take("item"), take("response"));
        if let Some(usage) = response.get("usage") {
            self.note_usage(usage);
        }
        self.streamed += text_of(&delta).len();
        match text_of(&event["type"]) {
            "response.output_text.delta" => on_text(text_of(&delta)),
            "response.output_item.done" => {
                room_for_part(self.items.len())?;
                self.stored += data.len();
                self.items.push(item);
            }
            kind @ ("response.completed" | "response.incomplete") => {
                (self.response, self.cut) = (response, kind == "response.incomplete");
                return Ok(Progress::Ended);
            }
            "response.failed" => return Err(ModelError::from_event(&response["error"])),
            kind if kind == "error" || event["error"].is_object() => {
                return Err(ModelError::from_event(&event));
            }
            _ => {}
        }
        Ok(Progress::Open)
    }

    fn size(&self) -> usize {
        self.streamed.max(self.stored)
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn finish(mut self: Box<Self>, progress: Progress) -> Result<Reply, ModelError> {
        if progress == Progress::Open {
            return Err(unterminated());
        }
        if self.items.is_empty() {
            self.items = self.response["output"]
                .as_array()
                .cloned()
                .unwrap_or_default();
        }
        let mut reply = Reply::default().with_usage(self.usage);
        if self.cut || self.response["status"] == "incomplete" {
            let filtered = self.response["incomplete_details"]["reason"] == "content_filter";
            reply.stop = if filtered { Stop::Refused } else { Stop::Cut };
        }
        self.items.retain(Value::is_object);
        for item in &mut self.items {
            match text_of(&item["type"]) {
                "message" => read_message(item, &mut reply),
                "function_call" => reply.calls.push(take_call(item)),
                _ => {}
            }
        }
        reply.raw = Some(Raw {
            provider: self.provider,
            items: self.items.into(),
        });
        Ok(reply)
    }
}

fn read_message(item: &Value, reply: &mut Reply) {
    // Earlier messages of the turn are commentary on the way to this one.
    if item["phase"] == "final_answer" {
        reply.text.clear();
    } else if !reply.text.is_empty() {
        reply.text.push('\n');
    }
    for part in item["content"].as_array().into_iter().flatten() {
        reply.text.push_str(
            part["text"]
                .as_str()
                .or(part["refusal"].as_str())
                .unwrap_or_default(),
        );
        if part["type"] == "refusal" {
            reply.stop = Stop::Refused;
        }
    }
}

/// Moves the call out of its item, so that it is stored once, and leaves the item's other fields under `call`.
fn take_call(item: &mut Value) -> ToolCall {
    let [_, id, name, arguments] = ["type", "call_id", "name", "arguments"].map(|field| {
        item.as_object_mut()
            .and_then(|fields| fields.shift_remove(field))
            .unwrap_or_default()
    });
    *item = json!({"call": item.take()});
    let [id, name, arguments] =
        [id, name, arguments].map(|field| arguments_of(&field).into_owned());
    ToolCall {
        id,
        name,
        arguments,
    }
}
