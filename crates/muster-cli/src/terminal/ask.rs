//! Asking the person at the terminal.

use muster::{Choice, Decision, Gate, GateChoice, GateKind, RunView};
use tokio::sync::watch;

use super::screen::screen;
use super::{keyboard, note, table};

const WORDS_OF_APPROVAL: [&str; 8] = ["always", "y", "yes", "ok", "okay", "sure", "yep", "approve"];

/// Progress lines are held back for as long as this lives.
struct Question;

impl Question {
    async fn open() -> Self {
        keyboard::until_free().await;
        screen().begin_question();
        Self
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        screen().end_question();
    }
}

pub async fn confirm(question: &str) -> bool {
    let _open = Question::open().await;
    keyboard::answer_to(&format!("{question} [y/N] "))
        .await
        .is_some_and(|line| matches!(&*line.to_lowercase(), "y" | "yes"))
}

/// `None` leaves the gate open.
pub async fn ask_at_gate(gate: Gate, view: watch::Receiver<RunView>) -> Option<Decision> {
    let choices = choices_at(&gate, view.clone()).await?;
    let _open = Question::open().await;
    note(&format!("\n{}\n", gate.prompt.trim_end()));
    note(&menu(gate.kind, &choices));
    loop {
        let line = keyboard::answer_to("").await?;
        if matches!(&*line.to_lowercase(), "l" | "later") {
            return None;
        }
        // It was begun as a message just as the gate opened. An agent's question may have any answer.
        if line.starts_with('@') && gate.kind != GateKind::Question {
            keyboard::send_as_a_message(line);
            continue;
        }
        let checked = decision_for(&line, gate.kind, &choices).and_then(|decision| {
            view.borrow().check_decision(&gate, &decision)?;
            Ok(decision)
        });
        match checked {
            Ok(decision) => return Some(decision),
            Err(advice) => note(&advice),
        }
    }
}

/// Waits until the gate's event is in the view, and so until the lines that led up to it are out.
async fn choices_at(gate: &Gate, mut view: watch::Receiver<RunView>) -> Option<Vec<GateChoice>> {
    loop {
        if let Some(open) = view
            .borrow_and_update()
            .gates()
            .find(|open| open.gate.id == gate.id)
        {
            return Some(open.choices.clone());
        }
        view.changed().await.ok()?;
    }
}

fn menu(kind: GateKind, choices: &[GateChoice]) -> String {
    let mut rows = Vec::new();
    for choice in choices {
        let input = match (choice.message, choice.choice) {
            (Some(message), _) => format!("  type {message}"),
            (None, Choice::Approved) => "  [y]es".to_owned(),
            (None, Choice::Answered) => "  [a]lways".to_owned(),
            (None, _) if kind == GateKind::Question => "  [s]kip".to_owned(),
            (None, _) => "  [n]o".to_owned(),
        };
        rows.push(vec![input, format!("to {}", choice.effect)]);
    }
    rows.push(vec![
        "  [l]ater".to_owned(),
        "to leave the gate open".to_owned(),
    ]);
    table(&rows)
}

/// The error is advice on what to type instead.
fn decision_for(line: &str, kind: GateKind, choices: &[GateChoice]) -> Result<Decision, String> {
    let lowered = line.to_lowercase();
    let first_word = lowered.split(|c: char| !c.is_alphabetic()).next();
    let sounds_like_approval = first_word.is_some_and(|word| WORDS_OF_APPROVAL.contains(&word));
    let worded = choices.iter().find(|choice| choice.message.is_some());
    Ok(
        match (lowered.as_str(), worded.map(|worded| worded.choice)) {
            ("a" | "always", _) if kind == GateKind::Tool => Decision::always(),
            ("s" | "skip", _) if kind == GateKind::Question => Decision::reject(),
            // To an agent's question, yes and no are answers.
            _ if kind == GateKind::Question => Decision::answer(line),
            ("y" | "yes", _) => Decision::approve(),
            ("n" | "no", _) => Decision::reject(),
            (_, Some(Choice::Answered)) => Decision::answer(line),
            _ if sounds_like_approval => return Err("To approve, type only y.".to_owned()),
            // One character is a slip of the finger, not a reason.
            (_, Some(_)) if line.chars().count() > 1 => Decision::reject().with_message(line),
            _ => return Err("Type one of the choices above.".to_owned()),
        },
    )
}
