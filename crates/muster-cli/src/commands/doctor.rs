use std::process::ExitCode;

use clap::Args;
use muster::{Finding, FindingStatus};

use super::flags::TeamFlags;
use crate::failure::{FAILED, Outcome};
use crate::terminal::{note, print, print_json};

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    team: TeamFlags,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_reading()?;
        let team = self.team.load(&engine)?;
        let mut findings = engine.diagnose(team.clone()).await;
        findings.iter_mut().for_each(add_command_line_remedy);
        for model in &self.team.model {
            note(&format!("making a few tiny calls to {model}"));
            findings.extend(engine.probe(&team, model).await?);
        }
        if self.json {
            print_json(&findings)?;
        } else {
            for finding in &findings {
                print(&line(finding))?;
            }
        }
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

/// The library knows no flags or commands.
fn add_command_line_remedy(finding: &mut Finding) {
    let hint = match finding.subject.as_str() {
        _ if finding.status == FindingStatus::Works => return,
        "sandbox" => {
            "--no-sandbox with --approve bash runs commands unconfined, once you allow each"
        }
        "team" => "`muster check` says more",
        _ => return,
    };
    finding.remedy = Some(match &finding.remedy {
        Some(remedy) => format!("{remedy}; {hint}"),
        None => hint.to_owned(),
    });
}

fn line(finding: &Finding) -> String {
    let mark = match finding.status {
        FindingStatus::Works => "ok",
        FindingStatus::Limited => "limited",
        _ => "BROKEN",
    };
    let mut line = format!("{mark:8}{:16}{}", finding.subject, finding.detail);
    if let Some(remedy) = &finding.remedy {
        line.push_str(&format!("\n{:24}→ {remedy}", ""));
    }
    line
}
