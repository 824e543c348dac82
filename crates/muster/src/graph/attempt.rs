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
        let Self { run, task, agent, .. } = self;
        let timeout = task.timeout.map(|span| span.0);
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let ask = Ask { timeout, ..Ask::new(run, self.key.clone(), &task.id, agent, prompt) };
        let Outcome { text, structured, failure, .. } = converse(run, ask).await?;
        let error = match failure {
            Some(failure) => Some(failure.message),
            None => self.first_failed_check(deadline).await?,
        };
        run.places.end_sessions(&self.key).await;
        if let Some(error) = error {
            return Ok(Step::Failed { error, is_last: self.failures >= task.retries, epoch: run.epoch });
        }
        let importance = 0.5 + 0.25 * f64::from(u8::from(!task.checks.is_empty()) + u8::from(self.failures > 0));
        collaboration::remember(run, agent, &self.key, &task.description, &text, importance).await;
        Ok(Step::Done { output: text, structured })
    }

    async fn first_failed_check(&self, deadline: Option<Instant>) -> Result<Option<String>, Halt> {
        let (run, key) = (self.run, &*self.key);
        let session = &run.places.session(key, &run.places.main);
        let checker = Checker { run, key, task: &self.task.id, agent: &self.agent.name, session, deadline };
        for (place, command) in self.task.checks.iter().enumerate() {
            if let Some(failure) = checker.check(place, command).await?.failure() {
                return Ok(Some(failure));
            }
        }
        Ok(None)
    }
}
