//! `show --task`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use muster::{Engine, EventKind, Passage, Report, TaskStatus};
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::terminal::{print, print_json};

pub async fn show(engine: &Engine, report: &Report, wanted: &str, as_json: bool) -> Outcome {
    let (mut known, mut conversations, mut after) = (BTreeSet::new(), Vec::new(), 0);
    while let page @ [.., last] = engine.events(&report.run, after).await?.as_slice() {
        after = last.seq;
        for event in page {
            if let EventKind::Agent {
                task,
                agent,
                conversation,
                status: TaskStatus::Running,
                ..
            } = &event.kind
            {
                conversations
                    .extend((task == wanted).then(|| (conversation.clone(), agent.clone())));
                known.insert(task.clone());
            }
        }
    }
    if conversations.is_empty() {
        let known: Vec<String> = known.into_iter().take(30).collect();
        let failure = Failure::usage(format!(
            "run {} has no transcript for `{wanted}`",
            report.run
        ));
        return Err(failure.hint(format!("it has one for: {}", known.join(", "))));
    }
    let mut all = Vec::new();
    for (conversation, agent) in conversations {
        let passages = engine.transcript(&report.run, &conversation).await?;
        if !as_json {
            print(&format!(
                "=== {conversation}, by {agent}\n\n{}",
                passages.iter().map(paragraph).collect::<String>()
            ))?;
        }
        all.push(json!({"conversation": conversation, "agent": agent, "passages": passages}));
    }
    if as_json {
        print_json(&all)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn paragraph(passage: &Passage) -> String {
    let (heading, text) = match passage {
        Passage::Prompt { text, .. } => ("prompt".to_owned(), &**text),
        Passage::Reply { text, .. } => ("reply".to_owned(), &**text),
        Passage::Failure { text, .. } => ("failed".to_owned(), &**text),
        Passage::Call {
            tool,
            arguments,
            result,
            is_error,
            ..
        } => (
            format!(
                "{tool} {arguments}{}",
                if *is_error { " (failed)" } else { "" }
            ),
            result.as_deref().unwrap_or("(no result yet)"),
        ),
        Passage::Check {
            command,
            passed,
            output,
            ..
        } => (
            format!(
                "check {command} ({})",
                if *passed { "passed" } else { "failed" }
            ),
            &**output,
        ),
        _ => return String::new(),
    };
    format!(
        "{heading}\n{}\n",
        text.lines()
            .map(|line| format!("  {line}\n"))
            .collect::<String>()
    )
}
