//! One agent that can read the current folder. Its answer is printed as it is written.
//!
//! `cargo run --example one_agent`

use muster::{Agent, Engine, EventKind, Job, Team};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), muster::Error> {
    let guide = Agent::new("guide")
        .instructions("You explain code briefly.")
        .tools(["glob", "file_read"]);
    let job = Job::agent("guide", "What is in this folder?");

    let mut run = Engine::new()?
        .start(Team::new().agent(guide).max_tokens(100_000), job)
        .await?;
    while let Some(event) = run.next_event().await {
        if let EventKind::Delta { text, .. } = event.kind {
            print!(
                "{}",
                text.replace(|c: char| c.is_control() && c != '\n', "")
            );
        }
    }
    println!();
    let report = run.finish().await?;
    eprintln!("run {} is {}", report.run, report.status);
    Ok(())
}
