use std::process::ExitCode;

use clap::Args;
use muster::{RerunPlan, RerunTask, Spend};

use super::RunArgument;
use super::flags::{BacklogFlag, CheckFlags, RunFlags, WorktreeFlags};
use crate::failure::Outcome;
use crate::follow::{Follower, OutputFlags};
use crate::terminal::{note, print, print_json, table};

#[derive(Args)]
#[command(
    mut_arg("file", |file| file.help("The team file [default: the run's own, as it is now]")),
    mut_arg("backlog", |backlog| backlog.help("The backlog as it is now [default: the items that the run was given]")),
    mut_arg("model", |model| model.help("provider/model for the tasks that run; repeat it for fallbacks"))
)]
pub struct Rerun {
    #[command(flatten)]
    run: RunArgument,
    /// Run this task again, and all that depend on it; repeat it for more
    #[arg(long = "task", value_name = "ID")]
    tasks: Vec<String>,
    /// List what would be kept, what would run and why, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    backlog: BacklogFlag,
    #[command(flatten)]
    checks: CheckFlags,
    #[command(flatten)]
    worktrees: WorktreeFlags,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Rerun {
    pub async fn run(self) -> Outcome {
        let flags = &self.flags;
        let follower = Follower::new(&flags.fleet, self.output)?;
        let engine = &follower.engine;
        let run = self.run.id(engine).await?;
        let mut team = engine
            .team_for_rerun(&run, flags.team.file.as_deref())
            .await?;
        team = flags.limits.add_to(flags.team.add_to(team));
        team = self.worktrees.add_to(self.checks.add_to(team));
        team = self.backlog.add_to(flags.fleet.add_to(team))?;
        let mut rerun = muster::Rerun::default();
        rerun = self.tasks.iter().fold(rerun, muster::Rerun::task);
        rerun = flags.team.model.iter().fold(rerun, muster::Rerun::model);

        let plan = engine.plan_rerun(&run, team, rerun).await?;
        if !plan.rewinds_files {
            note(
                "the tasks share one folder, so files are not rewound: those that run find them as they are now",
            );
        }
        if self.dry_run {
            for warning in &plan.warnings {
                note(&format!("RISK: {warning}"));
            }
            match self.output.json {
                true => print_json(&plan)?,
                false => print(&describe(&plan))?,
            }
            return Ok(ExitCode::SUCCESS);
        }
        let report = follower.start_and_follow(engine.rerun(plan)).await?;
        follower.conclude(&report).await
    }
}

fn describe(plan: &RerunPlan) -> String {
    if plan.tasks.is_empty() {
        return "there is no plan for this goal to keep, so the coordinator would write one"
            .to_owned();
    }
    let row = |task: &RerunTask| {
        let verb = if task.reused { "keep" } else { "run" };
        let reason = task.reason.clone().unwrap_or_default();
        vec![
            verb.to_owned(),
            task.id.clone(),
            reason,
            task.last_usage.to_string(),
        ]
    };
    let rows: Vec<_> = plan.tasks.iter().map(row).collect();
    let (kept, to_run): (Vec<_>, Vec<_>) = plan.tasks.iter().partition(|task| task.reused);
    let mut last_time = Spend::default();
    for task in &to_run {
        last_time += task.last_usage;
    }
    format!(
        "{}\n{} would be kept and {} would run, which last time took {}",
        table(&rows),
        kept.len(),
        to_run.len(),
        last_time
    )
}
