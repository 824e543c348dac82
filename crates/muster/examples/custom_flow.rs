//! A flow of your own: an outline, a gate, then one task for each heading. It has no resume code.
//!
//! Start it with `cargo run --example custom_flow -- bees`, kill it at any moment, and run it with no topic.

use muster::{Agent, Decision, Engine, GateKind, Halt, Job, Resume, Steps, Task, Team};

async fn essay(steps: Steps, topic: String) -> Result<String, Halt> {
    let outline = steps
        .ask(
            "outline",
            "writer",
            format!("List three headings on {topic}, one to a line."),
        )
        .await?
        .text;
    if !steps
        .gate("outline", GateKind::Plan, &outline)
        .await?
        .is_approval()
    {
        return Err(Halt::cancelled("the outline was rejected"));
    }
    let headings = outline
        .lines()
        .filter(|line| !line.trim().is_empty())
        .enumerate();
    let tasks: Vec<Task> = headings
        .map(|(n, heading)| Task::new(n.to_string(), format!("Write a paragraph on: {heading}")))
        .collect();
    let paragraphs: Option<Vec<String>> = steps
        .graph("sections", &tasks)
        .await?
        .into_iter()
        .map(|task| task.output)
        .collect();
    Ok(paragraphs
        .ok_or_else(|| Halt::failed("a section failed"))?
        .join("\n\n"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), muster::Error> {
    // Without `on_gate`, the run would pause until `muster approve --no-resume`.
    let engine = Engine::builder()
        .flow("essay", essay)
        .on_gate(|_| async { Some(Decision::approve()) })
        .build()?;
    let team = Team::new()
        .agent(Agent::new("writer"))
        .max_agents(1)
        .max_tokens(100_000);

    let run = match std::env::args().nth(1) {
        Some(topic) => engine.start(team, Job::flow("essay", topic)).await?,
        None => {
            engine
                .resume(&engine.latest().await?, Resume::default())
                .await?
        }
    };
    let report = run.finish().await?;
    println!(
        "{}\n{}",
        report.status,
        report.output.or(report.error).unwrap_or_default()
    );
    Ok(())
}
