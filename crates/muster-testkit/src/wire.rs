//! A turn as each protocol sends it.

use serde_json::{Value, json};

use crate::Turn;
use crate::turn::Ending;

/// A reply, with what the server adds to it.
pub(crate) struct Outgoing<'a> {
    pub turn: &'a Turn,
    pub input_tokens: u64,
    /// Makes its call ids unique in the conversation.
    pub number: usize,
}

/// Text in about eight pieces.
fn pieces(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    characters
        .chunks((characters.len() / 8).max(8))
        .map(String::from_iter)
        .collect()
}

/// The deltas in which Messages sends `text`.
fn deltas(kind: &str, field: &str, text: &str) -> Vec<Value> {
    pieces(text)
        .iter()
        .map(|piece| json!({"type": kind, field: piece}))
        .collect()
}

impl Outgoing<'_> {
    /// Each call's index, id, tool and arguments.
    fn calls(&self) -> impl Iterator<Item = (usize, String, &str, &str)> {
        self.turn
            .calls
            .iter()
            .enumerate()
            .map(|(index, (name, arguments))| {
                (
                    index,
                    format!("call_{}_{index}", self.number),
                    &**name,
                    &**arguments,
                )
            })
    }

    fn stop_reason<'a>(&self, cut: &'a str, with_calls: &'a str, otherwise: &'a str) -> &'a str {
        match self.turn.ending {
            Ending::Cut => cut,
            _ if self.turn.calls.is_empty() => otherwise,
            _ => with_calls,
        }
    }

    pub fn chat(&self) -> Vec<Value> {
        let mut deltas =
            vec![json!({"role": "assistant", "reasoning_content": self.turn.signature})];
        deltas.extend(
            pieces(&self.turn.text)
                .iter()
                .map(|piece| json!({"content": piece})),
        );
        for (index, id, name, arguments) in self.calls() {
            deltas
                .push(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": ""}}]}));
            deltas.extend(pieces(arguments).iter().map(
                |piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}),
            ));
        }
        let mut events: Vec<Value> = deltas
            .iter()
            .map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}))
            .collect();
        events.push(
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": self.stop_reason("length", "tool_calls", "stop")}]}),
        );
        events.push(json!({"choices": [], "usage": {"prompt_tokens": self.input_tokens, "completion_tokens": self.turn.written_tokens()}}));
        events
    }

    /// For a Chat request that does not ask for a stream.
    pub fn whole_chat(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": self.turn.text});
        if !self.turn.calls.is_empty() {
            let call = |(_, id, name, arguments)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            message["tool_calls"] = self.calls().map(call).collect();
        }
        let reason = self.stop_reason("length", "tool_calls", "stop");
        let (input, output) = (self.input_tokens, self.turn.written_tokens());
        json!({
            "id": format!("chatcmpl_{input}"),
            "object": "chat.completion",
            "created": 0,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output},
        })
    }

    pub fn messages(&self) -> Vec<Value> {
        let mut blocks = Vec::new();
        if let Some(signature) = &self.turn.signature {
            let block = json!({"type": "thinking", "thinking": "", "signature": signature});
            blocks.push((block, Vec::new()));
        }
        let text = deltas("text_delta", "text", &self.turn.text);
        blocks.push((json!({"type": "text", "text": ""}), text));
        for (_, id, name, arguments) in self.calls() {
            let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
            blocks.push((block, deltas("input_json_delta", "partial_json", arguments)));
        }
        let mut events = vec![
            json!({"type": "message_start", "message": {"id": format!("msg_{}", self.input_tokens), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": {"input_tokens": self.input_tokens, "output_tokens": 0}}}),
        ];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            for delta in deltas {
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let reason = self.stop_reason("max_tokens", "tool_use", "end_turn");
        let output = self.turn.written_tokens();
        events.push(
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": output}}),
        );
        events.push(json!({"type": "message_stop"}));
        events
    }

    pub fn responses(&self) -> Vec<Value> {
        let mut items = Vec::new();
        if let Some(signature) = &self.turn.signature {
            items.push(json!({"type": "reasoning", "summary": [], "encrypted_content": signature}));
        }
        if !self.turn.text.is_empty() {
            let content = json!([{"type": "output_text", "text": self.turn.text}]);
            items.push(json!({"type": "message", "role": "assistant", "content": content}));
        }
        for (_, id, name, arguments) in self.calls() {
            items.push(json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}));
        }
        let mut events = vec![json!({"type": "response.created"})];
        events.extend(
            pieces(&self.turn.text)
                .iter()
                .map(|piece| json!({"type": "response.output_text.delta", "delta": piece})),
        );
        events.extend(
            items
                .iter()
                .map(|item| json!({"type": "response.output_item.done", "item": item})),
        );
        let output = self.turn.written_tokens();
        let usage = json!({"input_tokens": self.input_tokens, "output_tokens": output, "total_tokens": self.input_tokens + output});
        events.push(json!({"type": self.stop_reason("response.incomplete", "response.completed", "response.completed"), "response": {"id": "resp", "usage": usage}}));
        events
    }
}
