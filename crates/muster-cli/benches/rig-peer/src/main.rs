//! Runs a team file's tasks on Rig, with a hand-written schedule and nothing kept on disk.

use std::{collections::HashMap, error::Error, sync::Arc};

use rig::{agent::AgentBuilder, providers::openai::OpenAI, tool::ToolExecutionError};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};

#[derive(Deserialize)]
struct Task {
    id: String,
    description: String,
    depends_on: Vec<String>,
}

#[rig::rig_tool(description = "Read a text file.")]
async fn file_read(path: String) -> Result<String, ToolExecutionError> {
    std::fs::read_to_string(path).map_err(|e| ToolExecutionError::other(e.to_string()))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: rig-peer TEAM.json")?;
    let team: Value = serde_json::from_slice(&std::fs::read(path)?)?;
    let width = team["limits"]["agents"]
        .as_u64()
        .ok_or("no limits.agents")?;
    let slots = Arc::new(Semaphore::new(width as usize));
    let model = OpenAI::from_env()?.chat("sim");
    let agent = Arc::new(
        AgentBuilder::new(model)
            .preamble("You check files.")
            .tool(FileRead)
            .build(),
    );

    let mut outputs: HashMap<String, watch::Receiver<Option<String>>> = HashMap::new();
    let mut jobs = Vec::new();
    for task in Vec::<Task>::deserialize(&team["tasks"])? {
        let (done, output) = watch::channel(None);
        let inputs: Vec<_> = task
            .depends_on
            .iter()
            .map(|id| outputs[id].clone())
            .collect();
        outputs.insert(task.id, output);
        let (agent, slots) = (agent.clone(), slots.clone());
        jobs.push(tokio::spawn(async move {
            let mut prompt = task.description;
            for mut input in inputs {
                prompt += input
                    .wait_for(Option::is_some)
                    .await
                    .unwrap()
                    .as_deref()
                    .unwrap();
            }
            let _slot = slots.acquire().await.unwrap();
            let answer = agent.prompt(prompt).max_turns(1000).await.unwrap();
            done.send_replace(Some(answer.to_string()));
        }));
    }
    for job in jobs {
        job.await?;
    }
    Ok(())
}
