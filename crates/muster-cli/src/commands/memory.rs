use std::process::ExitCode;

use clap::{Args, Subcommand};

use crate::failure::{Failure, Outcome};
use crate::terminal::{note, print, print_json};

#[derive(Args)]
pub struct Memory {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only this agent's memories
    #[arg(short, long, value_name = "NAME", global = true)]
    agent: Option<String>,
    /// Print a JSON array
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the memories, newest first (the default)
    List,
    /// Remove memories
    Forget {
        /// Their ids
        #[arg(required_unless_present = "all")]
        ids: Vec<String>,
        /// All of this folder's, or with --agent all of that agent's
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
}

impl Memory {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::plain()?;
        let mut memories = engine.memories().await?;
        memories.retain(|memory| {
            self.agent
                .as_ref()
                .is_none_or(|agent| *agent == memory.agent)
        });
        if let Some(Action::Forget { ids, all }) = self.action {
            if let Some(unknown) = ids
                .iter()
                .find(|id| memories.iter().all(|memory| memory.id != **id))
            {
                return Err(Failure::usage(format!("there is no memory `{unknown}`"))
                    .hint("`muster memory` lists them"));
            }
            memories.retain(|memory| all || ids.contains(&memory.id));
            for memory in &memories {
                engine.forget(&memory.id).await?;
            }
            note(&format!("forgot {}", memories.len()));
        } else if self.json {
            print_json(&memories)?;
        } else if memories.is_empty() {
            note("no memories for this folder; an agent keeps them when it has `memory: true`");
        } else {
            for memory in memories {
                let lines: Vec<String> = memory
                    .text
                    .lines()
                    .take(2)
                    .map(|line| line.chars().take(110).collect())
                    .collect();
                print(&format!(
                    "{}  {}  importance {}\n  {}",
                    memory.id,
                    memory.agent,
                    memory.importance,
                    lines.join("\n  ")
                ))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
