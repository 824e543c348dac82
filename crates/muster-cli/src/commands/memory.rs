use std::process::ExitCode;

use clap::{Args, Subcommand};
use muster::Engine;

use crate::failure::{Failure, Outcome};
use crate::terminal::{note, print, print_json};

const SHOWN_LINES: usize = 2;
const SHOWN_CHARACTERS: usize = 110;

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
        let engine = crate::engines::for_reading()?;
        let mut memories = engine.memories().await?;
        if let Some(agent) = &self.agent {
            memories.retain(|memory| memory.agent == *agent);
        }
        match self.action {
            Some(Action::Forget { all: true, .. }) => forget(&engine, &memories).await?,
            Some(Action::Forget { ids, .. }) => forget(&engine, &pick(memories, &ids)?).await?,
            _ if self.json => print_json(&memories)?,
            _ => list(&memories)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn pick(mut memories: Vec<muster::Memory>, ids: &[String]) -> Result<Vec<muster::Memory>, Failure> {
    for id in ids {
        if memories.iter().all(|memory| memory.id != *id) {
            let failure = Failure::usage(format!("there is no memory `{id}`"));
            return Err(failure.hint("`muster memory` lists them"));
        }
    }
    memories.retain(|memory| ids.contains(&memory.id));
    Ok(memories)
}

async fn forget(engine: &Engine, memories: &[muster::Memory]) -> Result<(), Failure> {
    for memory in memories {
        engine.forget(&memory.id).await?;
    }
    note(&format!("forgot {}", memories.len()));
    Ok(())
}

fn list(memories: &[muster::Memory]) -> std::io::Result<()> {
    if memories.is_empty() {
        note("no memories for this folder; an agent keeps them when it has `memory: true`");
    }
    for memory in memories {
        print(&format!(
            "{}  {}  importance {}",
            memory.id, memory.agent, memory.importance
        ))?;
        for line in memory.text.lines().take(SHOWN_LINES) {
            let start: String = line.chars().take(SHOWN_CHARACTERS).collect();
            print(&format!("  {start}"))?;
        }
    }
    Ok(())
}
