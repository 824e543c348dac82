//! Asking the person at the terminal.

use std::io::Write;
use std::sync::LazyLock;

use muster::{Decision, Gate, GateKind};
use tokio::sync::mpsc;

use super::note;
use super::screen::screen;

/// One reader for the whole process: a read cannot be taken back when a gate is decided elsewhere.
static LINES: LazyLock<tokio::sync::Mutex<mpsc::UnboundedReceiver<String>>> = LazyLock::new(|| {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    lines.into()
});

struct Question;

impl Question {
    fn open() -> Self {
        screen().begin_question();
        Self
    }

    async fn read(&self, choices: &str) -> Option<String> {
        let mut lines = LINES.lock().await;
        // What was typed before the question was shown cannot be an answer to it.
        while lines.try_recv().is_ok() {}
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        let _ = write!(std::io::stderr(), "{choices} > ");
        lines.recv().await.map(|line| line.trim().to_owned())
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        screen().end_question();
    }
}

pub async fn confirm(question: &str) -> bool {
    Question::open()
        .read(&format!("{question} [y/N]"))
        .await
        .is_some_and(|line| matches!(&*line.to_lowercase(), "y" | "yes"))
}

pub async fn ask_at_gate(gate: Gate) -> Option<Decision> {
    // Lets the progress lines that led up to the gate come out first.
    tokio::task::yield_now().await;
    let question = Question::open();
    note(&format!("\n{}\n", gate.prompt.trim_end()));
    let choices = match gate.kind {
        GateKind::Criteria => "Type the criteria, [n]o to cancel, or [l]ater",
        GateKind::Budget => "Type a new total (200000 or $5), [n]o to cancel, or [l]ater",
        GateKind::Escalation => "Type guidance, [y]es to accept, [n]o to cancel, or [l]ater",
        GateKind::Provider => "[y]es to try again, [n]o to cancel, or [l]ater",
        GateKind::Round => "[y]es, [n]o, or [l]ater",
        _ => "[y]es, [n]o, [l]ater, or type why not",
    };
    loop {
        let line = question.read(choices).await?;
        let decision = match &*line.to_lowercase() {
            "y" | "yes" => Decision::approve(),
            "n" | "no" => Decision::reject(),
            "l" | "later" => return None,
            _ if gate.kind.takes_an_answer() => Decision::answer(line),
            words
                if ["y", "yes", "ok", "okay", "sure", "yep", "approve"].contains(
                    &words
                        .split(|c: char| !c.is_alphabetic())
                        .next()
                        .unwrap_or_default(),
                ) =>
            {
                note("To approve, type only y.");
                continue;
            }
            // A slip of the finger must not cancel a run.
            _ if line.chars().count() < 2
                || matches!(gate.kind, GateKind::Provider | GateKind::Round) =>
            {
                continue;
            }
            _ => Decision::reject().with_message(line),
        };
        match decision.check(gate.kind) {
            Ok(()) => return Some(decision),
            Err(why) => note(&why),
        }
    }
}
