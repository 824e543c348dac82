//! The main flow: plan a goal, run the tasks, write the answer.

use std::collections::HashSet;

use super::Steps;
use super::asking::Request;
use super::plan::{AgreedPlan, agree_on_a_plan};
use crate::store::records::Ending;
use crate::team::Task;
use crate::types::text::{brief, quoted};
use crate::types::{Halt, Prompt, TaskReport, TaskStatus};

const ANSWER: &str = include_str!("../prompts/answer.md");

pub(super) async fn run(steps: &Steps, goal: Option<&str>) -> Result<Ending, Halt> {
    // The plan follows from the goal and stored steps, and the answer's key names its other inputs.
    let steps = &steps.with_inputs(&goal)?;
    let AgreedPlan { tasks, note } = agree_on_a_plan(steps, goal).await?;
    let noted = note.map(|note| {
        format!(
            "{}\nThe person who approved the plan adds: {note}",
            goal.unwrap_or_default()
        )
    });
    let reports = steps
        .open_graph("task", &tasks)
        .await?
        .run_towards(noted.as_deref().or(goal))
        .await?;
    let ending = match goal {
        Some(goal) => write_answer(steps, goal, &reports).await?,
        None => last_outputs(&tasks, &reports),
    };
    Ok(Ending {
        error: failures(&reports),
        ..ending
    })
}

async fn write_answer(steps: &Steps, goal: &str, reports: &[TaskReport]) -> Result<Ending, Halt> {
    let (failed, done): (Vec<_>, Vec<_>) = reports
        .iter()
        .partition(|task| task.status != TaskStatus::Done);
    let mut prompt = Prompt::new(format!("Goal: {goal}"));
    for task in failed.into_iter().chain(done) {
        let result = task.output.as_deref().or(task.error.as_deref());
        let title = format!("Task {} ({})", brief(&task.id, 80), task.status);
        prompt = prompt.section(
            title,
            result.unwrap_or("It never ran: a task that it needs failed."),
        );
    }
    // Failed tasks that are tried again change the results, and then the answer is written afresh.
    let attempts: u32 = reports.iter().map(|task| task.attempts).sum();
    let request = Request {
        key: &format!("answer/{attempts}"),
        label: "answer",
        agent: &steps.team().coordinator,
        prompt: prompt.then(ANSWER),
        form: None,
    };
    let outcome = steps.converse(request).await?;
    Ok(Ending {
        structured: outcome.structured,
        ..Ending::with_output(outcome.text)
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

fn failures(reports: &[TaskReport]) -> Option<String> {
    let mut failed = reports
        .iter()
        .filter(|task| task.status == TaskStatus::Failed);
    let first = failed.next()?;
    let others = match failed.count() {
        0 => String::new(),
        count => format!(" (and {count} more)"),
    };
    let error = brief(first.error.as_deref().unwrap_or_default(), 600);
    Some(format!(
        "task {} failed{others}: {error}",
        quoted(&first.id)
    ))
}
