//! Saying so when a run has ended and no check of its own has tested the work.

use futures_util::TryStreamExt;
use muster::{Engine, Error, Event, EventKind, Report, Until};

use crate::test_command;

/// What events call the run's checks as they run before the first model call.
pub const STARTING_CHECKS: &str = "checks/start";

/// Which checks a run's events have told of. A report lists only those on the finished work.
#[derive(Clone, Copy, Default)]
pub struct ChecksSeen {
    /// All events up to this one are counted.
    seq: u64,
    any: bool,
    at_the_start: bool,
}

impl ChecksSeen {
    /// Counts an event as it passes, which saves reading a large run again at its end.
    pub fn apply(&mut self, event: &Event) {
        if event.seq == self.seq + 1 {
            self.seq = event.seq;
        }
        if let EventKind::ToolCall { task, tool, .. } = &event.kind
            && tool == "check"
        {
            self.any = true;
            self.at_the_start |= task == STARTING_CHECKS;
        }
    }

    /// The line for a run that has ended unchecked.
    pub async fn warning(
        mut self,
        engine: &Engine,
        report: &Report,
    ) -> Result<Option<String>, Error> {
        if !report.status.has_ended() || !report.checks.is_empty() {
            return Ok(None);
        }
        let summary = engine.summary(&report.run).await?;
        if !matches!(summary.flow.as_str(), "run" | "agent" | "deliver") {
            return Ok(None);
        }
        let mut unseen = engine.follow(&report.run, self.seq, Until::CaughtUp);
        while let Some(event) = unseen.try_next().await? {
            self.apply(&event);
        }
        // A delivery has no tasks, so each check in it is its own.
        if self.any && summary.flow == "deliver" {
            return Ok(None);
        }
        if self.at_the_start {
            let line = "not checked: the run ended before its checks could test the finished work";
            return Ok(Some(line.to_owned()));
        }
        let fact = if self.any {
            "not checked as a whole: only its tasks had checks"
        } else {
            "not checked: no check tested the work"
        };
        Ok(Some(match test_command::find(&summary.workspace) {
            Some(command) => format!("{fact}. Next time, add --check '{command}'"),
            None => format!("{fact}. --check COMMAND gives a run one"),
        }))
    }
}
