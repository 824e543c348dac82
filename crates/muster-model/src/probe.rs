//! A few tiny calls that show what an endpoint can do, and which setting mends what it cannot.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::{Endpoint, Fault, Message, ModelError, Reply, Request, ToolResult, ToolSpec};

/// Room for a model that reasons before it answers.
const CAP: u64 = 1024;

/// One ability of an endpoint.
#[derive(Debug)]
pub struct Probed {
    /// Its name.
    pub ability: &'static str,
    /// Whether agents can work at all without it.
    pub is_essential: bool,
    /// What went wrong, and what to do about it.
    pub problem: Option<(String, String)>,
}

impl Probed {
    fn essential(ability: &'static str) -> Self {
        Self {
            ability,
            is_essential: true,
            problem: None,
        }
    }

    fn optional(ability: &'static str) -> Self {
        Self {
            ability,
            is_essential: false,
            problem: None,
        }
    }

    fn failed(mut self, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        self.problem = Some((problem.into(), remedy.into()));
        self
    }
}

/// Makes at most five calls, one try each.
pub async fn probe(endpoint: &Endpoint) -> Vec<Probed> {
    let pieces = AtomicUsize::new(0);
    let count_piece = |text: &str| {
        pieces.fetch_add(usize::from(!text.is_empty()), Relaxed);
    };
    let messages = [Message::User("Count from 1 to 10.".to_owned())];
    let request = Request::new(&messages, CAP);
    let replying = Probed::essential("a reply");
    let reply = match endpoint.model.complete(&request, &count_piece).await {
        Ok(reply) => reply,
        Err(error) => return vec![replying.failed(&error.message, remedy_for(&error, endpoint))],
    };
    vec![
        replying,
        streaming(pieces.into_inner()),
        usage(endpoint, &reply),
        tool_call(endpoint).await,
        parallel_calls(endpoint).await,
        schema(endpoint).await,
    ]
}

fn streaming(pieces: usize) -> Probed {
    let probed = Probed::optional("streaming");
    if pieces > 1 {
        return probed;
    }
    probed.failed(
        "the text came in one piece",
        "turn off response buffering in any proxy on the way",
    )
}

fn usage(endpoint: &Endpoint, reply: &Reply) -> Probed {
    let probed = Probed::optional("usage");
    if reply.usage.total() > 0 {
        return probed;
    }
    let setting = advise_setting(endpoint, "stream_options: true");
    let remedy = format!("budgets will count estimates; if the server can report it, {setting}");
    probed.failed("the server reported no tokens", remedy)
}

async fn tool_call(endpoint: &Endpoint) -> Probed {
    const REMEDY: &str = "use a model that is trained for tools; llama-server needs --jinja, and vLLM --enable-auto-tool-choice with --tool-call-parser";
    let probed = Probed::essential("a tool call");
    match tool_round_trip(endpoint).await {
        Ok(()) => probed,
        Err(problem) => probed.failed(problem, REMEDY),
    }
}

async fn parallel_calls(endpoint: &Endpoint) -> Probed {
    let probed = Probed::optional("parallel calls");
    let prompt = "Get the weather in Oslo and in Lima, with two calls at once.";
    let reply = with_tool(endpoint, &[Message::User(prompt.to_owned())]).await;
    if reply.is_ok_and(|reply| reply.calls.len() > 1) {
        return probed;
    }
    probed.failed(
        "it made no two calls in one reply",
        "nothing to set: agents will take one step at a time",
    )
}

async fn schema(endpoint: &Endpoint) -> Probed {
    let probed = Probed::optional("a schema");
    match schema_problem(endpoint).await {
        None => probed,
        Some(problem) => probed.failed(problem, advise_setting(endpoint, "json_schema: false")),
    }
}

fn advise_setting(endpoint: &Endpoint, setting: &str) -> String {
    let provider = endpoint.provider();
    format!("set `providers: {{{provider}: {{{setting}}}}}` in the team file")
}

fn remedy_for(error: &ModelError, endpoint: &Endpoint) -> String {
    let setting = |text: &str| advise_setting(endpoint, text);
    let says = |words: &str| error.message.to_lowercase().contains(words);
    match error.fault {
        Fault::Key if says("personal access token") => {
            "Copilot takes an OAuth token (gho_ or ghu_), not a personal access token".to_owned()
        }
        Fault::Key => endpoint
            .key_env
            .as_ref()
            .map_or_else(|| setting("api_key_env: NAME"), |name| format!("check the key in {name}")),
        Fault::Quota => "add credit to the account".to_owned(),
        Fault::RateLimit => "wait, and try again".to_owned(),
        _ if says("stream_options") => setting("stream_options: false"),
        _ if says("max_completion_tokens") || says("max_tokens") => {
            setting("max_completion_tokens: true") + " (false, where it is that key that is refused)"
        }
        _ if says("certificate") => "set SSL_CERT_FILE to a file that has your private CA".to_owned(),
        Fault::Transient => "see that the server is running, and check `base_url` and HTTPS_PROXY".to_owned(),
        _ => "check the model's name, `protocol` and `base_url` (it ends in /v1, except for `messages`)".to_owned(),
    }
}

fn object_with(field: &str) -> Value {
    json!({"type": "object", "properties": {field: {"type": "string"}}, "required": [field], "additionalProperties": false})
}

async fn with_tool(endpoint: &Endpoint, messages: &[Message]) -> Result<Reply, String> {
    let tools = [ToolSpec::new(
        "weather",
        "Get the weather in a city.",
        object_with("city"),
    )];
    let request = Request {
        tools: &tools,
        ..Request::new(messages, CAP)
    };
    endpoint
        .model
        .complete(&request, &|_| {})
        .await
        .map_err(|error| error.message)
}

async fn tool_round_trip(endpoint: &Endpoint) -> Result<(), String> {
    let mut messages = vec![Message::User("Get the weather in Oslo.".to_owned())];
    let mut reply = with_tool(endpoint, &messages).await?;
    reply.prepare_to_follow(&messages);
    let arguments = reply
        .calls
        .first()
        .and_then(|call| serde_json::from_str::<Value>(&call.arguments).ok());
    if !arguments.is_some_and(|arguments| arguments["city"].is_string()) {
        return Err("it made no valid call".to_owned());
    }
    let results = reply
        .calls
        .iter()
        .map(|call| ToolResult::new(&call.id, "Snow.", false))
        .collect();
    messages.extend([Message::Assistant(reply), Message::Results(results)]);
    with_tool(endpoint, &messages)
        .await
        .map(drop)
        .map_err(|error| format!("it refused the call's result: {error}"))
}

async fn schema_problem(endpoint: &Endpoint) -> Option<String> {
    // The prompt does not name the field, so only a server that applies the schema can pass.
    let schema = object_with("hue");
    let messages = [Message::User("Name a colour, as JSON.".to_owned())];
    let request = Request {
        schema: Some(&schema),
        ..Request::new(&messages, CAP)
    };
    let reply = match endpoint.model.complete(&request, &|_| {}).await {
        Ok(reply) => reply,
        Err(error) => return Some(error.message),
    };
    let answer: Value = serde_json::from_str(&reply.text).unwrap_or_default();
    if answer["hue"].is_string() {
        return None;
    }
    Some("the reply did not follow it, so muster's own validation has to".to_owned())
}
