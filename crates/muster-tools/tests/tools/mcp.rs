use std::time::Duration;

use muster_tools::{McpClient, McpLaunch, Output, ToolError};
use serde_json::json;

use crate::scratch::{LIMIT, Scratch, call_in, run, suspend_once_started};

async fn connect(scratch: &Scratch, timeout: Duration) -> McpClient {
    let launch = McpLaunch::Command {
        words: ["sh", "-c", include_str!("mcp_server.sh")]
            .map(String::from)
            .into(),
        variables: vec![("PATH".to_owned(), std::env::var("PATH").unwrap())],
        folder: scratch.workspace(),
    };
    McpClient::connect("slow", launch, timeout).await.unwrap()
}

async fn call(client: &McpClient, scratch: &Scratch) -> Result<Output, ToolError> {
    let tool = &client.tools[0].tool;
    let prepared = tool.prepare(json!({}), call_in(&scratch.session())).await?;
    prepared.action.await
}

#[tokio::test]
async fn a_suspension_does_not_time_a_call_out() {
    let scratch = Scratch::new();
    let client = connect(&scratch, LIMIT).await;

    let (output, ()) = tokio::join!(call(&client, &scratch), suspend_once_started(&scratch));

    assert_eq!(output.unwrap().text, "woke");
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled() {
    let scratch = Scratch::new();
    let client = connect(&scratch, Duration::from_millis(50)).await;

    let error = call(&client, &scratch).await.unwrap_err().to_string();

    assert!(error.contains("did not answer in 50ms"), "{error}");
    let told = run(
        &scratch.session(),
        "until [ -e cancelled ]; do sleep 0.01; done",
    )
    .await;
    assert!(told.succeeded());
}
