//! What the user pays the provider for muster's own words, and whether it can be cached.

use muster::Job;
use muster_testkit::{Script, Seen, Turn};
use serde_json::Value;

use crate::stage::{ONE_TASK, Stage};

/// Tokenizers take about four bytes of English or JSON for a token, so this errs on the dear side.
const BYTES_PER_TOKEN: usize = 3;

/// The body without the marks that say where the cached part ends, which move on with each request.
fn unmarked(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "cache_control")
            .map(|(key, value)| (key.clone(), unmarked(value)))
            .collect(),
        Value::Array(items) => items.iter().map(unmarked).collect(),
        other => other.clone(),
    }
}

#[tokio::test]
async fn each_request_extends_the_last_and_an_agents_tasks_share_their_opening() {
    for (protocol, path, history) in [
        ("chat", "/v1", "messages"),
        ("responses", "/v1", "input"),
        ("messages", "", "messages"),
    ] {
        let turns = [
            Turn::bash("echo one").signed("s"),
            "".into(),
            Turn::bash("echo two").and_call("glob", "{broken"),
        ];
        let stage = Stage::doing(turns).served();
        let provider = format!(
            "{{protocol: {protocol}, base_url: '{}{path}'}}",
            stage.url()
        );
        let tasks = "[{id: a, agent: developer}, {id: b, agent: developer, depends_on: a}]";

        stage
            .run(&format!(
                "model: lab/m\nproviders: {{lab: {provider}}}\ntasks: {tasks}"
            ))
            .await;

        let split = |seen: &Seen| {
            let mut body = unmarked(&seen.body);
            (
                body[history].take().as_array().unwrap().clone(),
                (body, seen.system.clone()),
            )
        };
        let requests = stage.script.requests();
        assert_eq!(requests.len(), 8);
        for pair in requests.windows(2) {
            let ((earlier, opening), (later, same_opening)) = (split(&pair[0]), split(&pair[1]));
            assert_eq!(opening, same_opening);
            assert!(
                pair[1].turn == 0 || later.starts_with(&earlier),
                "{protocol}: {earlier:?}\n{later:?}"
            );
        }
    }
}

#[tokio::test]
async fn the_six_tools_take_under_900_tokens_and_the_engines_words_in_a_task_under_150() {
    let tools = Stage::doing([]).served();
    let words = Stage::new(Script::turns(["."]));
    let fullest = "{shared_memory: true, agents: {a: {memory: true}},
        tasks: [{id: x}, {id: y, description: x, depends_on: x, checks: 'false', retries: 1, retry_delay: 1ms}]}";

    tools.run(&format!("{ONE_TASK}model: openai/m")).await;
    words.job(fullest, Job::goal(".")).await;

    let (definitions, prompt) = (
        tools.last().body["tools"].to_string(),
        words.asked("last attempt failed").remove(0).prompt,
    );
    assert!(
        tools.last().tools.len() == 6 && definitions.len() <= 900 * BYTES_PER_TOKEN,
        "{definitions}"
    );
    assert!(
        prompt.contains("earlier work") && prompt.len() <= 150 * BYTES_PER_TOKEN,
        "{prompt}"
    );
}
