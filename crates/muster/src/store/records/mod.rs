//! The records as they are stored, in JSON. Their names are the stored format, which `tests.rs`
//! pins: one that changes needs `#[serde(rename)]`.

mod assignment;
mod control;
mod conversation;
mod files;
mod graph;
mod origin;
mod outside;
mod project;
mod queue;
mod remote;
mod steps;
#[cfg(test)]
mod tests;
mod verification;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use self::assignment::{AnswerForm, AssignmentRecord, GraphOutline, TaskOutline};
pub(crate) use self::control::{Amendment, ControlRecord, Ending, Guidance};
pub(crate) use self::conversation::{
    AgentSetup, ConversationRecord, Extras, Failure, InheritedMessage, InheritedResult, Outcome,
    Why,
};
pub(crate) use self::files::{PeriodRecord, ProtectedFiles, RepositoryRecord, StartingFiles};
pub(crate) use self::graph::{GraphRecord, TaskChange, TaskTitle};
pub(crate) use self::origin::{EarlierRun, FileVersions, KeptTask, Origin, RunOptions};
pub(crate) use self::outside::{Asked, OutsideRecord};
pub(crate) use self::project::Project;
pub(crate) use self::queue::{
    Conflict, LandedTask, LandingRefusal, OpenedWorktree, QueueRecord, SavedWork,
};
pub(crate) use self::remote::{
    Checkpoint, Decline, LeftOut, Pack, RefRecord, Remote, TrialOrder, WorktreeOrder,
    WorktreePurpose,
};
pub(crate) use self::steps::{InputsRecord, RunFolderRecord, WorktreeRecord};
pub(crate) use self::verification::{Baseline, EvidenceRecord, StartRecord};
use crate::team::{Backlog, Flow, Task, Team};
use crate::types::Mail;
use crate::types::text::brief;

const TITLE_CHARACTERS: usize = 100;

/// All that a run is started with, so that editing a file never changes a run under way.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub flow: Flow,
    /// With its built-in agents and its default model filled in.
    pub team: Team,
    pub team_file: Option<PathBuf>,
    pub sandboxed: bool,
    pub given: RunOptions,
    /// Whether its work is done in worktrees, and lands through the merge queue.
    pub has_a_queue: bool,
    /// The project's test command, where no check was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_check: Option<String>,
    /// Set for a follow-up or a rerun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// `None` until the run starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
    /// Set where its workers share no folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<Remote>,
}

impl Definition {
    /// The one whose items are its tasks.
    pub fn backlog(&self) -> Option<&Backlog> {
        let backlog = &self.given.overrides.backlog;
        (matches!(self.flow, Flow::Team { .. }) && !backlog.is_empty()).then_some(backlog)
    }

    /// Those that all its work is held to: the team's, and the default one.
    pub fn checks(&self) -> impl Iterator<Item = &String> {
        self.team.checks().iter().chain(&self.default_check)
    }

    /// What the run is called.
    pub fn title(&self) -> String {
        let subject = self.flow.subject();
        if let (None, Some(title)) = (subject, self.backlog().and_then(Backlog::title)) {
            return title;
        }
        let first_task = self.team.tasks.first().map(Task::description);
        brief(subject.or(first_task).unwrap_or_default(), TITLE_CHARACTERS)
    }

    /// A follow-up takes the checks of earlier tasks for its own, and they must not displace the default one.
    pub fn keep_default_check_of(&mut self, earlier: &Self) {
        let is_wanted = |command: &String| {
            self.team
                .checks
                .as_ref()
                .is_some_and(|own| !own.is_empty() && !own.contains(command))
        };
        let kept = earlier.default_check.clone().filter(is_wanted);
        self.default_check = self.default_check.take().or(kept);
    }

    /// An outside agent with its own login keeps its model, which muster does not call.
    pub fn replace_models(&mut self, models: Vec<String>) {
        let team = &mut self.team;
        team.model = models;
        let agents = team.agents.iter_mut().chain([&mut team.coordinator]);
        for agent in agents.filter(|agent| !agent.has_its_own_login()) {
            agent.model.clear();
            agent.retry_model.clear();
        }
    }

    pub fn replace_checks(&mut self, checks: Vec<String>) {
        if let Flow::Deliver(delivery) = &mut self.flow {
            delivery.checks.clone_from(&checks);
        }
        self.team.checks = Some(checks);
        self.default_check = None;
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SentMail {
    pub mail: Mail,
    pub recipients: Vec<String>,
}
