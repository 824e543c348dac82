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

/// Makes at most five calls, one try each.
pub async fn probe(endpoint: &Endpoint) -> Vec<Probed> {
    let setting = |text: &str| {
        format!(
            "set `providers: {{{}: {{{text}}}}}` in the team file",
            endpoint.provider()
        )
    };
    let found = |ability, is_essential, problem| Probed {
        ability,
        is_essential,
        problem,
    };
    let unless =
        |holds: bool, problem: &str, remedy: String| (!holds).then(|| (problem.to_owned(), remedy));

    let (pieces, counting) = (
        AtomicUsize::new(0),
        [Message::User("Count from 1 to 10.".to_owned())],
    );
    let count_piece = |text: &str| {
        pieces.fetch_add(usize::from(!text.is_empty()), Relaxed);
    };
    let reply = match endpoint
        .model
        .complete(&Request::new(&counting, CAP), &count_piece)
        .await
    {
        Ok(reply) => reply,
        Err(error) => {
            let remedy = remedy_for(&error, endpoint, setting);
            return vec![found("a reply", true, Some((error.message, remedy)))];
        }
    };
    let unbuffer = "turn off response buffering in any proxy on the way".to_owned();
    let estimated = format!(
        "budgets will count estimates; if the server can report it, {}",
        setting("stream_options: true")
    );
    let mut results = vec![
        found("a reply", true, None),
        found(
            "streaming",
            false,
            unless(
                pieces.into_inner() > 1,
                "the text came in one piece",
                unbuffer,
            ),
        ),
        found(
            "usage",
            false,
            unless(
                reply.usage.total() > 0,
                "the server reported no tokens",
                estimated,
            ),
        ),
    ];

    let enable = "use a model that is trained for tools; llama-server needs --jinja, and vLLM --enable-auto-tool-choice with --tool-call-parser";
    let one = tool_round_trip(endpoint)
        .await
        .err()
        .map(|problem| (problem, enable.to_owned()));
    results.push(found("a tool call", true, one));
    let both = with_tool(
        endpoint,
        &[Message::User(
            "Get the weather in Oslo and in Lima, with two calls at once.".to_owned(),
        )],
    )
    .await;
    let serial = "nothing to set: agents will take one step at a time".to_owned();
    results.push(found(
        "parallel calls",
        false,
        unless(
            both.is_ok_and(|reply| reply.calls.len() > 1),
            "it made no two calls in one reply",
            serial,
        ),
    ));
    results.push(found(
        "a schema",
        false,
        schema_problem(endpoint)
            .await
            .map(|problem| (problem, setting("json_schema: false"))),
    ));
    results
}

fn remedy_for(error: &ModelError, endpoint: &Endpoint, setting: impl Fn(&str) -> String) -> String {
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
    let (schema, messages) = (
        object_with("hue"),
        [Message::User("Name a colour, as JSON.".to_owned())],
    );
    match endpoint
        .model
        .complete(
            &Request {
                schema: Some(&schema),
                ..Request::new(&messages, CAP)
            },
            &|_| {},
        )
        .await
    {
        Ok(reply)
            if serde_json::from_str::<Value>(&reply.text)
                .is_ok_and(|value| value["hue"].is_string()) =>
        {
            None
        }
        Ok(_) => Some("the reply did not follow it, so muster's own validation has to".to_owned()),
        Err(error) => Some(error.message),
    }
}
