//! The main flow: plan a goal, run the tasks, write the answer.

use std::borrow::Cow;
use std::collections::HashSet;

use super::Steps;
use super::plan::{ask_for_plan, describe};
use super::steps::Tolerate;
use crate::agent::{Ask, Prompt};
use crate::graph::run_graph;
use crate::run::Ending;
use crate::team::quoted;
use crate::types::text::brief;
use crate::{GateKind, Halt, Task, TaskReport, TaskStatus};

const ANSWER: &str = include_str!("../prompts/answer.md");

pub(super) async fn run(steps: &Steps, goal: Option<&str>) -> Result<Ending, Halt> {
    let (tasks, note) = settle_plan(steps, goal).await?;
    let noted = note.map(|note| {
        format!(
            "{}\nThe person who approved the plan adds: {note}",
            goal.unwrap_or_default()
        )
    });
    let reports = run_graph(&steps.run, "task", noted.as_deref().or(goal), &tasks).await?;
    let ending = match goal {
        Some(goal) => write_answer(steps, goal, &reports).await?,
        None => last_outputs(&tasks, &reports),
    };
    Ok(Ending {
        error: failures(&reports),
        ..ending
    })
}

pub(super) async fn plan_only(steps: &Steps, goal: &str) -> Result<Ending, Halt> {
    let mut team = steps.run.team.clone();
    (team.goal, team.tasks) = (
        Some(goal.to_owned()),
        ask_for_plan(steps, 1, goal, None).await?,
    );
    team.coordinator.name.clear();
    team.to_yaml().map(Ending::from).map_err(Halt::failed)
}

/// The tasks, and what the person who approved them said.
async fn settle_plan<'a>(
    steps: &'a Steps,
    goal: Option<&str>,
) -> Result<(Cow<'a, [Task]>, Option<String>), Halt> {
    let team = &steps.run.team;
    let goal_to_plan = goal.filter(|_| team.tasks.is_empty());
    let (mut round, mut rejected) = (0, None);
    loop {
        round += 1;
        let tasks: Cow<'a, [Task]> = match goal_to_plan {
            Some(goal) => ask_for_plan(steps, round, goal, rejected.as_ref())
                .await?
                .into(),
            None => team.tasks.as_slice().into(),
        };
        if !team.approves("plan") {
            return Ok((tasks, None));
        }
        let plan = describe(&tasks);
        let decision = steps
            .gate(
                &format!("plan/round/{round}"),
                GateKind::Plan,
                format!("Run this plan?\n{plan}"),
            )
            .await?;
        match (decision.is_approval(), decision.message) {
            (true, note) => return Ok((tasks, note)),
            (false, Some(message)) if goal_to_plan.is_some() => rejected = Some((plan, message)),
            (false, _) => return Err(Halt::cancelled("the plan was rejected")),
        }
    }
}

async fn write_answer(steps: &Steps, goal: &str, reports: &[TaskReport]) -> Result<Ending, Halt> {
    let (failed, done): (Vec<_>, Vec<_>) = reports
        .iter()
        .partition(|task| task.status != TaskStatus::Done);
    let prompt = failed.into_iter().chain(done).fold(
        Prompt::new(format!("Goal: {goal}")),
        |prompt, task| {
            let text = task
                .output
                .as_deref()
                .or(task.error.as_deref())
                .unwrap_or("It never ran: a task that it needs failed.");
            prompt.section(
                format_args!("Task {} ({})", brief(&task.id, 80), task.status),
                text,
            )
        },
    );
    // Failed tasks that are tried again change the results, and then the answer is written afresh.
    let key = format!(
        "answer/{}",
        reports.iter().map(|task| task.attempts).sum::<u32>()
    );
    let (run, prompt) = (&*steps.run, prompt.then(ANSWER));
    let ask = || {
        Ask::new(
            run,
            String::new(),
            "answer",
            &run.team.coordinator,
            prompt.clone(),
        )
    };
    let outcome = steps.converse(&key, Tolerate::Nothing, ask).await?;
    Ok(Ending {
        structured: outcome.structured,
        ..outcome.text.into()
    })
}

/// The output of the tasks that nothing depends on.
fn last_outputs(tasks: &[Task], reports: &[TaskReport]) -> Ending {
    let needed: HashSet<&String> = tasks.iter().flat_map(|task| &task.depends_on).collect();
    let last: Vec<&TaskReport> = reports
        .iter()
        .filter(|task| !needed.contains(&task.id))
        .collect();
    if let [only] = last.as_slice() {
        return Ending {
            output: only.output.clone(),
            structured: only.structured.clone(),
            error: None,
        };
    }
    let sections: Vec<String> = last
        .iter()
        .filter_map(|task| {
            Some(format!(
                "## {}\n\n{}",
                task.id,
                task.output.as_ref()?.trim()
            ))
        })
        .collect();
    Ending {
        output: (!sections.is_empty()).then(|| sections.join("\n\n")),
        ..Ending::default()
    }
}

fn failures(reports: &[TaskReport]) -> Option<String> {
    let mut failed = reports
        .iter()
        .filter(|task| task.status == TaskStatus::Failed);
    let first = failed.next()?;
    let others = Some(failed.count())
        .filter(|count| *count > 0)
        .map(|count| format!(" (and {count} more)"));
    Some(format!(
        "task {} failed{}: {}",
        quoted(&first.id),
        others.unwrap_or_default(),
        brief(first.error.as_deref()?, 600)
    ))
}
