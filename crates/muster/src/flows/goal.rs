//! The main flow: plan a goal, run the tasks, verify the work, and have the coordinator answer or
//! add tasks.

use std::collections::HashSet;

use super::Steps;
use super::plan::{AgreedPlan, agree_on_a_plan};
use super::review::{Review, Reviewed};
use crate::graph::TaskGraph;
use crate::store::records::{Ending, StartRecord, Verification};
use crate::store::{Log, StepKey};
use crate::team::Task;
use crate::types::text::{brief, quoted};
use crate::types::{Halt, TaskReport, TaskStatus};

pub(super) async fn run(steps: &Steps, goal: Option<&str>) -> Result<Ending, Halt> {
    let services = &steps.services;
    // The plan follows from the goal and from stored steps, so the goal is all that could differ.
    let steps = &steps.with_inputs(&goal)?;
    let start = start(steps, goal).await?;
    let is_to_plan = goal.is_some() && steps.team().tasks.is_empty();
    let planning = if is_to_plan {
        for_the_coordinator(steps).await?
    } else {
        steps.clone()
    };
    let AgreedPlan { tasks, note } = agree_on_a_plan(&planning, goal, &start.checks).await?;
    let noted = note.or(services.origin.plan_note.clone()).map(|note| {
        format!(
            "{}\nThe person who approved the plan adds: {note}",
            goal.unwrap_or_default()
        )
    });
    let goal_as_told = noted.as_deref().or(goal);

    let mut graph = steps
        .open_graph(StepKey::main_graph().as_str(), &tasks)
        .await?;
    if !services.origin.parent.is_empty() {
        let kept = services.recorder.store().last(&Log::kept_tasks()).await?;
        let graphs = &services.graphs;
        graphs
            .reuse(&mut graph.tasks, kept.unwrap_or_default())
            .await?;
    }
    // Earlier reviews are not replayed: all that came of them is in the graph.
    graph.tasks.take_stored_additions(steps.team())?;
    loop {
        let reports = graph.run_towards(goal_as_told).await?;
        let verification = verify(steps, &start, Some(&graph.tasks)).await?;
        let used = graph.tasks.additions_in(services.durable.epoch);
        let review = Review {
            goal: goal_as_told,
            graph: &graph.tasks,
            verification: &verification,
            has_failed: failure_of_tasks(&reports)
                .or_else(|| verification.problem())
                .is_some(),
            replans_left: steps.team().most_replans().saturating_sub(used),
        };
        // With no goal there is no answer to write, so the coordinator is asked only to mend.
        let is_asked = goal.is_some() || (review.has_failed && review.replans_left > 0);
        let mut ending = last_outputs(&graph.tasks.tasks, &reports);
        if is_asked {
            match review.ask(&for_the_coordinator(steps).await?).await? {
                Reviewed::Added(tasks) => {
                    graph
                        .tasks
                        .add(steps.team(), &tasks, services.durable.epoch)?;
                    continue;
                }
                Reviewed::Answered(answer) => ending = answer,
            }
        }
        ending.error = failure_of_tasks(&reports).or(ending.error);
        return conclude(steps, &start, Some(&graph.tasks), ending).await;
    }
}

async fn start(steps: &Steps, goal: Option<&str>) -> Result<StartRecord, Halt> {
    let Some(queue) = &steps.services.graphs.queue else {
        return steps.services.verifier.start().await;
    };
    let first_task = steps.team().tasks.first().map(Task::description);
    queue.start(goal.or(first_task).unwrap_or_default()).await
}

async fn verify(
    steps: &Steps,
    start: &StartRecord,
    graph: Option<&TaskGraph>,
) -> Result<Verification, Halt> {
    match &steps.services.graphs.queue {
        Some(queue) => queue.verify(graph).await,
        None => steps.services.verifier.verify(start, graph).await,
    }
}

/// Steps in the folder that has the work so far.
async fn for_the_coordinator(steps: &Steps) -> Result<Steps, Halt> {
    match &steps.services.graphs.queue {
        Some(queue) => Ok(steps.in_workdir(queue.workdir_at_the_tip().await?)),
        None => Ok(steps.clone()),
    }
}

/// Adds what the checks say of the files as they finally stand. An ending without an error is `done`.
pub(super) async fn conclude(
    steps: &Steps,
    start: &StartRecord,
    graph: Option<&TaskGraph>,
    ending: Ending,
) -> Result<Ending, Halt> {
    let verification = verify(steps, start, graph).await?;
    let errors: Vec<String> = ending
        .error
        .into_iter()
        .chain(verification.problem())
        .collect();
    let changes = steps.services.changes.now().await;
    Ok(Ending {
        error: (!errors.is_empty()).then(|| errors.join("; and ")),
        checks: verification.checks,
        files_changed: changes.as_ref().map(|changes| changes.files),
        file_names: changes
            .map(|changes| changes.names.to_vec())
            .unwrap_or_default(),
        ..ending
    })
}

/// The output of the tasks that nothing depends on.
fn last_outputs(tasks: &[Task], reports: &[TaskReport]) -> Ending {
    let needed: HashSet<&String> = tasks.iter().flat_map(|task| &task.depends_on).collect();
    let is_last = |task: &&TaskReport| !needed.contains(&task.id) && task.replaced_by.is_none();
    let last: Vec<&TaskReport> = reports.iter().filter(is_last).collect();
    if let [only] = last.as_slice() {
        return Ending {
            output: only.output.clone(),
            structured: only.structured.clone(),
            ..Ending::default()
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

/// A task that was replaced no longer counts: its replacement is among the reports.
fn failure_of_tasks(reports: &[TaskReport]) -> Option<String> {
    let mut unfinished: Vec<&TaskReport> = reports
        .iter()
        .filter(|task| task.status != TaskStatus::Done && task.replaced_by.is_none())
        .collect();
    if unfinished
        .iter()
        .any(|task| task.status == TaskStatus::Failed)
    {
        unfinished.retain(|task| task.status == TaskStatus::Failed);
    }
    let (first, others) = unfinished.split_first()?;
    let others = match others.len() {
        0 => String::new(),
        count => format!(" (and {count} more)"),
    };
    let error = brief(first.error.as_deref().unwrap_or("it never ran"), 600);
    Some(format!(
        "task {} failed{others}: {error}",
        quoted(&first.id)
    ))
}
