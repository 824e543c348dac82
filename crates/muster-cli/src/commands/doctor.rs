use std::process::ExitCode;

use clap::Args;
use muster::{Finding, FindingStatus};

use super::start::TeamChoice;
use crate::failure::{FAILED, Outcome};
use crate::terminal::{note, print, print_json};

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    team: TeamChoice,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::plain()?;
        let team = self.team.load(&engine)?;
        let mut findings = engine.diagnose(team.clone()).await;
        for model in &self.team.model {
            note(&format!("making a few tiny calls to {model}"));
            findings.extend(engine.probe(&team, model).await?);
        }
        if self.json {
            print_json(&findings)
        } else {
            findings
                .iter()
                .try_for_each(|finding| print(&line(finding)))
        }?;
        if self.team.model.is_empty() {
            note("no model was called; --model PROVIDER/MODEL probes one");
        }
        let is_broken = findings
            .iter()
            .any(|finding| finding.status == FindingStatus::Broken);
        Ok(if is_broken {
            FAILED.into()
        } else {
            ExitCode::SUCCESS
        })
    }
}

fn line(finding: &Finding) -> String {
    let mark = match finding.status {
        FindingStatus::Works => "ok",
        FindingStatus::Limited => "limited",
        _ => "BROKEN",
    };
    let remedy = finding
        .remedy
        .as_ref()
        .map_or_else(String::new, |remedy| format!("\n{:24}→ {remedy}", ""));
    format!("{mark:8}{:16}{}{remedy}", finding.subject, finding.detail)
}
