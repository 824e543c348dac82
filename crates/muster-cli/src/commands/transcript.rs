//! `show --task`.

use std::process::ExitCode;

use muster::{ConversationView, Engine, Passage, RunView, TaskView};
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::terminal::{print, print_json};

const LISTED_NAMES: usize = 30;

pub async fn show(engine: &Engine, view: &RunView, wanted: &str, as_json: bool) -> Outcome {
    // Several graphs can each have a task with this id.
    let is_wanted = |task: &&TaskView| task.name == wanted || (task.id == wanted && !task.is_step);
    let tasks = view.tasks().iter().filter(is_wanted);
    let conversations: Vec<_> = tasks.flat_map(|task| &task.conversations).collect();
    if conversations.is_empty() {
        return Err(no_transcript(view, wanted));
    }
    let mut objects = Vec::new();
    for ConversationView { key, agent, .. } in conversations {
        let passages = engine.transcript(&view.run, key).await?;
        if as_json {
            objects.push(json!({"conversation": key, "agent": agent, "passages": passages}));
        } else {
            let text: String = passages.iter().map(paragraph).collect();
            print(&format!("=== {key}, by {agent}\n\n{text}"))?;
        }
    }
    if as_json {
        print_json(&objects)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn no_transcript(view: &RunView, wanted: &str) -> Failure {
    let names: Vec<&str> = view
        .tasks()
        .iter()
        .filter(|task| !task.conversations.is_empty())
        .map(|task| task.name.as_str())
        .take(LISTED_NAMES)
        .collect();
    Failure::usage(format!("run {} has no transcript for `{wanted}`", view.run))
        .hint(format!("it has one for: {}", names.join(", ")))
}

fn paragraph(passage: &Passage) -> String {
    match passage {
        Passage::Prompt { text, .. } => indented_under("prompt", text),
        Passage::Guidance { text, .. } => indented_under("from you", text),
        Passage::FailedCall { model, error, .. } => {
            indented_under(&format!("a call to {model} failed"), error)
        }
        Passage::Reply { text, .. } => indented_under("reply", text),
        Passage::Failure { text, .. } => indented_under("failed", text),
        Passage::Call {
            tool,
            arguments,
            result,
            is_error,
            ..
        } => {
            let mark = if *is_error { " (failed)" } else { "" };
            let result = result.as_deref().unwrap_or("(no result yet)");
            indented_under(&format!("{tool} {arguments}{mark}"), result)
        }
        Passage::Check {
            command,
            passed,
            output,
            ..
        } => {
            let result = if *passed { "passed" } else { "failed" };
            indented_under(&format!("check {command} ({result})"), output)
        }
        _ => String::new(),
    }
}

fn indented_under(heading: &str, text: &str) -> String {
    let body: String = text.lines().map(|line| format!("  {line}\n")).collect();
    format!("{heading}\n{body}\n")
}
