//! The three clients against a real `llama-server`, which speaks all three protocols.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use muster::{EventKind, Job, RunStatus};

use crate::stage::{Stage, assert_has, assert_status};

struct LlamaServer(Child);

impl Drop for LlamaServer {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

async fn reads_a_file(stage: &Stage, model: &str) {
    stage.write("colour.txt", "vermilion\n");
    // With its true window the prompt names no temporary folder, so the reply is the same each time.
    let yaml = format!(
        "{model}\nagents: {{dev: {{tools: file_read, context_tokens: 4096, max_turns: 4, max_output_tokens: 200}}}}"
    );

    let report = stage
        .job(
            &yaml,
            Job::agent(
                "dev",
                "Read the file colour.txt and tell me the word in it.",
            ),
        )
        .await;

    assert_status(&report, RunStatus::Done);
    let events = stage.events(&report).await;
    assert!(
        events.iter().any(|event| matches!(
            event.kind,
            EventKind::ToolCall {
                is_error: false,
                ..
            }
        )),
        "{model}"
    );
    assert!(
        events.iter().all(|event| !matches!(
            event.kind,
            EventKind::LlmCall {
                estimated: true,
                ..
            }
        )),
        "{model}"
    );
    assert_has(&report.output.unwrap().to_lowercase(), "vermilion");
}

#[tokio::test]
#[ignore = "needs the local model, which scripts/test sets up"]
async fn each_client_takes_a_real_model_through_a_tool_call_and_its_result() {
    let home = PathBuf::from(std::env::var_os("MUSTER_TEST_MODEL_HOME").unwrap());
    let (model, path) = (
        home.join("models/default.gguf"),
        format!(
            "{}/llama/bin:{}",
            home.display(),
            std::env::var("PATH").unwrap()
        ),
    );
    let stage = Stage::doing([]).with("PATH", &path);
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut command = Command::new("llama-server");
    command
        .env_clear()
        .env("PATH", path)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.arg("-m").arg(&model).args([
        "--jinja",
        "--temp",
        "0",
        "-c",
        "4096",
        "--port",
        &port.to_string(),
    ]);
    let server = LlamaServer(command.spawn().unwrap());
    stage.shell(&format!(
        "curl -fs --retry 120 --retry-all-errors --retry-delay 1 127.0.0.1:{port}/health"
    ));

    for (protocol, path) in [("chat", "/v1"), ("responses", "/v1"), ("messages", "")] {
        let provider =
            format!("{{protocol: {protocol}, base_url: 'http://127.0.0.1:{port}{path}'}}");
        reads_a_file(
            &stage,
            &format!("model: lab/small\nproviders: {{lab: {provider}}}"),
        )
        .await;
    }
    drop(server);
    // The managed server samples at a temperature above 0, so only its start is tested here.
    let managed = format!(
        "model: local/{}\nagents: {{dev: {{max_output_tokens: 200}}}}",
        model.display()
    );
    assert_status(
        &stage.job(&managed, Job::agent("dev", "Say hello.")).await,
        RunStatus::Done,
    );
}
