use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::Args;
use muster::{Costs, Report, Spend, TaskReport};
use serde::Serialize;

use super::WhichRun;
use crate::failure::{Failure, Outcome};
use crate::terminal::{closing, note, print, print_json, spend, table};

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    which: WhichRun,
    /// Print the run as one JSON object
    #[arg(long)]
    json: bool,
    /// Print the transcript of this task, or of this step of a flow
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Write the dashboard's view of it as one page: to stdout, or on a terminal to muster-RUN.html
    #[arg(long, conflicts_with_all = ["json", "task"])]
    html: bool,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    report: Report,
    costs: Costs,
}

impl Show {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::plain()?;
        let report = engine.report(&self.which.id(&engine).await?).await?;
        if let Some(task) = &self.task {
            return super::transcript::show(&engine, &report, task, self.json).await;
        }
        if self.html {
            return write_page(
                &muster_web::export(&engine, &report.run).await?,
                &report.run,
            );
        }
        let costs = engine.costs(&report.run).await?;
        if self.json {
            print_json(&Shown { report, costs })?;
            return Ok(ExitCode::SUCCESS);
        }
        let summary = engine.summary(&report.run).await?;
        let sections = [
            format!(
                "{} in {}: {}",
                summary.flow,
                summary.workspace.display(),
                summary.title
            ),
            titled("tasks", report.tasks.iter().map(task_row).collect()),
            by("task", &costs.tasks),
            by("agent", &costs.agents),
            by("model", &costs.models),
            report.output.as_ref().map_or_else(String::new, |output| {
                format!("output:\n{}", output.trim_end())
            }),
            closing(&report),
        ];
        print(
            &sections
                .into_iter()
                .filter(|section| !section.is_empty())
                .collect::<Vec<_>>()
                .join("\n\n"),
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A page is of no use on a terminal, so there it goes to a file.
fn write_page(page: &str, run: &str) -> Outcome {
    if std::io::stdout().is_terminal() {
        let file = format!("muster-{run}.html");
        std::fs::write(&file, page)
            .map_err(|error| Failure::usage(format!("{file} cannot be written: {error}")))?;
        note(&format!(
            "wrote {file}; it has every prompt and tool result, so read it before you share it"
        ));
    } else {
        std::io::stdout().write_all(page.as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn titled(title: &str, rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        String::new()
    } else {
        format!("{title}:\n{}", table(&rows))
    }
}

fn task_row(task: &TaskReport) -> Vec<String> {
    let error = task
        .error
        .as_deref()
        .and_then(|error| error.lines().next())
        .unwrap_or_default()
        .to_owned();
    let (agent, attempts) = (
        task.agent.clone().unwrap_or_default(),
        format!("{} attempt(s)", task.attempts),
    );
    vec![
        format!("  {}", task.id),
        task.status.to_string(),
        agent,
        attempts,
        error,
    ]
}

fn by(what: &str, costs: &BTreeMap<String, Spend>) -> String {
    titled(
        &format!("cost by {what}"),
        costs
            .iter()
            .map(|(name, spent)| vec![format!("  {name}"), spend(spent)])
            .collect(),
    )
}
