use std::hash::{DefaultHasher, Hash, Hasher};

use axum::response::Response;
use muster::{Decision, GateKind, RunStatus};
use muster_testkit::{Script, Turn};
use serde_json::{Value, json};

use crate::imitation::{
    Imitation, failed_response, keyed, message_item, refuse, responses, stream,
};
use crate::stage::{ONE_TASK, Stage, assert_has, assert_status, results_of};

/// How every PNG starts, in base64.
const PNG_START: &str = "iVBORw0KGgo";

/// Only its header is real, which is all that muster reads.
fn png(side: u32, bytes: usize) -> Vec<u8> {
    let mut file = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".to_vec();
    file.extend([side.to_be_bytes(), side.to_be_bytes()].concat());
    file.resize(bytes, 0);
    file
}

fn read(path: &str) -> Turn {
    Turn::call("file_read", json!({"path": path}))
}

fn on(stage: &Stage, protocol: &str) -> String {
    let url = stage.url();
    format!(
        "{ONE_TASK}model: lab/m\nproviders: {{lab: {{protocol: {protocol}, base_url: '{url}'}}}}\n"
    )
}

#[tokio::test]
#[ignore = "needs Python"]
async fn an_image_reaches_each_protocol_also_after_a_resume() {
    for (protocol, place) in [
        ("chat", "/messages/4/content/1/image_url/url"),
        ("responses", "/input/2/output/1/image_url"),
        ("messages", "/messages/2/content/0/content/1/source/data"),
    ] {
        let stage = Stage::doing([read("shot.jpg"), Turn::bash("rm shot.jpg")]).served();
        stage.write("shot.jpg", png(10, 64));

        let paused = stage.run(&(on(&stage, protocol) + "approve: bash")).await;
        stage.decide(&paused, Decision::approve()).await;

        let seen = stage.last();
        assert_has(
            seen.body.pointer(place).unwrap().as_str().unwrap(),
            PNG_START,
        );
        assert_has(&seen.results[0], "image/png, 10 x 10");
        let stored = format!("sqlite3 ../state/*.db .dump | grep -c {PNG_START}");
        assert_eq!(stage.shell(&stored), "1");
    }
}

#[tokio::test]
async fn a_model_that_refuses_images_is_told_that_there_was_one() {
    let stage = Stage::new(Script::new(|seen| match seen.turn {
        0 => read("shot.png"),
        _ if seen.body.to_string().contains(PNG_START) => Turn::error(400, "unknown variant"),
        _ => "done".into(),
    }))
    .served();
    stage.write("shot.png", png(10, 64));

    let report = stage.run(&on(&stage, "chat")).await;

    assert_status(&report, RunStatus::Done);
    assert_has(&stage.last().results[0], "takes no images");
    assert_has(&report.risks[0], "without images");
}

#[tokio::test]
async fn an_image_that_providers_would_refuse_is_not_sent() {
    let files = [
        (png(9000, 64), "over 8000 pixels"),
        (png(10, 4_000_000), "over 3.75 MB"),
        (png(10, 14), "damaged"),
        (b"GIF8 is a text".to_vec(), "GIF8 is a text"),
    ];
    let stage = Stage::doing((0..files.len()).map(|index| read(&index.to_string())));
    for (index, (file, _)) in files.iter().enumerate() {
        stage.write(&index.to_string(), file);
    }

    let results = results_of(&stage, ONE_TASK).await;

    for (result, (_, expected)) in results.iter().zip(files) {
        assert_has(result, expected);
    }
}

#[tokio::test]
async fn an_image_counts_against_the_budget_before_it_is_sent() {
    for (side, calls) in [(10, 2), (4000, 1)] {
        let stage = Stage::doing([read("shot.png")]);
        stage.write("shot.png", png(side, 64));

        let report = stage
            .run(&format!("{ONE_TASK}limits: {{tokens: 20000}}"))
            .await;

        assert_eq!(stage.script.requests().len(), calls);
        let is_at_the_gate = report
            .gates
            .iter()
            .any(|gate| gate.kind == GateKind::Budget);
        assert_eq!(is_at_the_gate, calls == 1);
    }
}

#[tokio::test]
async fn no_request_holds_over_twenty_images() {
    let twelve = |first: usize| {
        (first + 1..first + 12).fold(read(&first.to_string()), |turn, name| {
            turn.and_call("file_read", json!({"path": name.to_string()}))
        })
    };
    let stage = Stage::new(Script::in_order([
        twelve(0),
        twelve(1),
        twelve(2),
        "done".into(),
    ]))
    .served();
    for name in 0..14 {
        stage.write(&name.to_string(), png(10, 64));
    }

    assert_status(&stage.run(&on(&stage, "messages")).await, RunStatus::Done);

    let requests = stage.script.requests();
    let counts = requests
        .iter()
        .map(|seen| seen.body.to_string().matches(PNG_START).count());
    assert_eq!(Vec::from_iter(counts), [0, 10, 20, 0, 10]);
    assert_has(&requests[1].results.concat(), "too many images");
}

#[tokio::test]
async fn a_model_that_counts_more_for_an_image_has_more_reserved() {
    for (model, calls) in [("gpt-4o", 2), ("gpt-4o-mini", 1)] {
        let stage = Stage::doing([read("shot.png")]).served();
        stage.write("shot.png", png(1024, 64));

        let team = format!("{ONE_TASK}model: openai/{model}\nlimits: {{tokens: 25000}}");
        stage.run(&team).await;

        assert_eq!(stage.script.requests().len(), calls);
    }
}

#[tokio::test]
async fn an_image_that_is_refused_costs_no_other_task_its_own() {
    let stage = Stage::new(Script::in_order([
        read("shot.png"),
        Turn::error(400, "Could not process image"),
        "done".into(),
        read("shot.png"),
        "done".into(),
    ]))
    .served();
    stage.write("shot.png", png(10, 64));

    stage
        .run("model: anthropic/m\nagents: {dev: {tools: file_read}}\ntasks: [{id: a}, {id: b, depends_on: a}]")
        .await;

    assert_has(&stage.last().body.to_string(), PNG_START);
}

#[tokio::test]
async fn an_image_that_is_refused_inside_a_stream_is_dropped() {
    let server = Imitation::start(|_, body| {
        let call = json!({"type": "function_call", "name": "file_read", "arguments": {"path": "shot.png"}});
        match body.to_string().contains(PNG_START) {
            true => failed_response("image_parse_error"),
            false if body["input"][1].is_null() => responses(&[call], Value::Null),
            false => responses(&[message_item("done")], Value::Null),
        }
    })
    .await;
    let stage = keyed();
    stage.write("shot.png", png(10, 64));

    let report = stage.run(&(server.serving("azure/m") + ONE_TASK)).await;

    assert_status(&report, RunStatus::Done);
    assert_eq!(server.paths().len(), 3);
}

fn signature_after(history: &[Value]) -> String {
    let mut hasher = DefaultHasher::new();
    history.hash(&mut hasher);
    hasher.finish().to_string()
}

const UNBOUND: &str =
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";

/// Binds each thinking block to the messages before it, and refuses a second image.
fn binding_claude(body: &Value) -> Response {
    let history = body["messages"].as_array().unwrap();
    let is_unbound = history.iter().enumerate().any(|(index, message)| {
        let signature = message["content"][0]["signature"].as_str();
        signature.is_some_and(|signature| signature != signature_after(&history[..index]))
    });
    if is_unbound {
        return refuse(400, json!({"error": {"message": UNBOUND}}));
    }
    if body.to_string().matches(PNG_START).count() > 1 {
        return refuse(
            400,
            json!({"error": {"message": "Could not process image"}}),
        );
    }
    let call = |name: &str, input: Value| json!({"type": "tool_use", "name": name, "input": input});
    let block = match history.len() / 2 {
        0 | 1 => call("file_read", json!({"path": "shot.png"})),
        2 => call("glob", json!({"pattern": "*"})),
        3 => call("bash", json!({"command": "true"})),
        _ => json!({"type": "text", "text": "done"}),
    };
    let thinking = json!({"type": "thinking", "signature": signature_after(history)});
    stream([
        json!({"type": "content_block_start", "content_block": thinking}),
        json!({"type": "content_block_start", "content_block": block}),
        json!({"type": "message_stop"}),
    ])
}

#[tokio::test]
async fn dropping_images_drops_the_thinking_that_was_bound_to_them_also_after_a_resume() {
    let server = Imitation::start(|_, body| binding_claude(body)).await;
    let stage = keyed();
    stage.write("shot.png", png(10, 64));
    let team = server.serving("anthropic/m") + ONE_TASK + "approve: bash";

    let paused = stage.run(&team).await;
    let bodies = server.bodies();
    let report = stage.decide(&paused, Decision::approve()).await;

    let thinking_blocks = |body: &Value| body.to_string().matches("signature").count();
    assert_eq!(
        Vec::from_iter(bodies.iter().map(thinking_blocks)),
        [0, 1, 2, 0, 1]
    );
    assert_eq!(report.output.unwrap(), "done");
}

#[tokio::test]
async fn reasoning_that_is_refused_is_dropped_once_and_costs_no_image() {
    for refusal in [UNBOUND, "The encrypted content gAAA could not be verified."] {
        let stage = Stage::new(Script::new(move |seen| match seen.turn {
            0 => read("shot.png").signed("stale"),
            _ if seen.body.to_string().contains("stale") => Turn::error(400, refusal),
            1 => Turn::bash("true").signed("fresh"),
            _ => "done".into(),
        }))
        .served();
        stage.write("shot.png", png(10, 64));

        let paused = stage.run(&(on(&stage, "messages") + "approve: bash")).await;
        let report = stage.decide(&paused, Decision::approve()).await;

        assert_eq!(stage.script.requests().len(), 4);
        assert_has(&stage.last().body.to_string(), "fresh");
        assert_has(&stage.last().body.to_string(), PNG_START);
        assert_has(&report.risks[0], "without its earlier reasoning");
    }
}
