//! One attempt at a task: a conversation, then the task's checks.

use std::time::Instant;

use super::Checker;
use super::ledger::Step;
use crate::agent::{Ask, Outcome, Prompt, converse};
use crate::run::Context;
use crate::{Agent, Halt, Task, collaboration};

pub(super) struct Attempt<'a> {
    pub run: &'a Context,
    pub key: String,
    pub task: &'a Task,
    pub agent: &'a Agent,
    /// Earlier attempts that failed since the task's last fresh start.
    pub failures: u32,
}

impl Attempt<'_> {
    pub async fn make(self, prompt: Prompt) -> Result<Step, Halt> {
        let Self {
            run, task, agent, ..
        } = self;
        let ask = Ask {
            timeout: task.timeout.map(|span| span.0),
            ..Ask::new(run, self.key.clone(), &task.id, agent, prompt)
        };
        run.delegate(&ask, &task.checks).await?;
        let (
            Outcome {
                text, structured, ..
            },
            error,
        ) = converse_and_check(run, ask, &task.checks).await?;
        if let Some(error) = error {
            return Ok(Step::Failed {
                error,
                is_last: self.failures >= task.retries,
                epoch: run.epoch,
            });
        }
        let importance =
            0.5 + 0.25 * f64::from(u8::from(!task.checks.is_empty()) + u8::from(self.failures > 0));
        collaboration::remember(run, agent, &self.key, &task.description, &text, importance).await;
        Ok(Step::Done {
            output: text,
            structured,
        })
    }
}

/// The outcome, and why it does not count. On a fleet this is one worker's job, because checks may need its processes.
pub(crate) async fn converse_and_check<'a>(
    run: &'a Context,
    ask: Ask<'a>,
    checks: &[String],
) -> Result<(Outcome, Option<String>), Halt> {
    let deadline = ask
        .timeout
        .and_then(|timeout| Instant::now().checked_add(timeout));
    let (key, task, agent, place) = (ask.key.clone(), ask.task, &ask.agent.name, ask.place);
    let outcome = converse(run, ask).await?;
    let mut error = outcome
        .failure
        .as_ref()
        .map(|failure| failure.message.clone());
    let checker = Checker {
        run,
        key: &key,
        task,
        agent,
        session: &run.places.session(&key, place),
        deadline,
    };
    for (place, command) in checks.iter().enumerate() {
        if error.is_none() {
            error = checker.check(place, command).await?.failure();
        }
    }
    run.places.end_sessions(&key).await;
    Ok((outcome, error))
}
