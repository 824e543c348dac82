use clap::Args;
use muster::Job;

use super::start::{Start, text};
use crate::failure::Outcome;

#[derive(Args)]
pub struct Agent {
    /// What to ask, or - for standard input
    #[arg(value_parser = text)]
    prompt: String,
    /// An agent of the team [default: a general agent with the file and shell tools]
    #[arg(short, long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    start: Start,
}

impl Agent {
    pub async fn run(self) -> Outcome {
        self.start
            .run(self.agent.map_or_else(
                || Job::prompt(&self.prompt),
                |name| Job::agent(name, &self.prompt),
            ))
            .await
    }
}
