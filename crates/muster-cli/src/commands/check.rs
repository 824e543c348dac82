use std::process::ExitCode;

use clap::Args;
use muster::Inspection;

use super::start::TeamChoice;
use crate::failure::Outcome;
use crate::terminal::{print, print_json};

const LISTED: usize = 50;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    team: TeamChoice,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print the tasks as a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,
}

impl Check {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::plain()?;
        let team = self.team.load(&engine)?;
        let diagram = self.mermaid.then(|| team.to_mermaid());
        let inspection = engine.inspect(team).await?;
        if self.json {
            print_json(&inspection)
        } else {
            print(&diagram.unwrap_or_else(|| describe(&inspection)))
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(team: &Inspection) -> String {
    let tools = |names: &[String]| {
        if names.is_empty() {
            "no tools".to_owned()
        } else {
            names.join(", ")
        }
    };
    [
        format!("The team is valid, with {} task(s).", team.tasks),
        list(
            "agents",
            team.agents
                .iter()
                .map(|(name, names)| format!("{name}: {}", tools(names))),
        ),
        list(
            "prompts are sent to",
            team.models
                .iter()
                .map(|(model, address)| format!("{address} ({model})")),
        ),
        list("variables read", team.variables.iter().cloned()),
        list("commands that muster starts", team.commands.iter().cloned()),
        list(
            "MCP servers, outside the sandbox",
            team.servers
                .iter()
                .map(|(name, reach)| format!("{name}: {reach}")),
        ),
        list(
            "folders writable",
            team.writable
                .iter()
                .map(|folder| folder.display().to_string()),
        ),
        format!(
            "network for commands: {}",
            if team.network { "yes" } else { "no" }
        ),
    ]
    .join("\n")
}

fn list(title: &str, items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items
        .len()
        .checked_sub(LISTED + 1)
        .map(|more| format!("\n  and {} more; --json lists all", more + 1));
    match items
        .take(LISTED)
        .map(|item| format!("\n  {item}"))
        .chain(more)
        .collect::<String>()
    {
        lines if lines.is_empty() => format!("{title}: none"),
        lines => format!("{title}:{lines}"),
    }
}
