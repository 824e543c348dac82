//! When a run's tasks were checked and when files were written, which says whose checks are outdated.
//!
//! Events give the order of calls on any number of machines. The files' own times add what events
//! cannot tell: whether a command wrote anything, and what a person changed.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use indexmap::IndexSet;
use muster_journal::JournalError;
use tokio::sync::OnceCell;

use super::TaskGraph;
use crate::runtime::Toolbox;
use crate::store::records::ConversationRecord;
use crate::store::{Log, RunStore, StepKey};
use crate::types::{Event, EventKind, Halt, TaskStatus};
use crate::workspace::Workdir;

const EVENTS_AT_ONCE: u32 = 5000;
/// The kernel stamps files from a clock that lags by a tick, and events are cut to milliseconds.
const CLOCK_LAG: Duration = Duration::from_millis(12);

type Period = RangeInclusive<SystemTime>;

/// The calls of one task that can change files.
#[derive(Default)]
struct Writes {
    used_a_file_tool: bool,
    commands: Vec<Period>,
}

pub(super) struct History<'a> {
    store: &'a RunStore,
    workdir: &'a Workdir,
    /// The number of the event of the last call that could change anything.
    last_side_effect: u64,
    /// By task.
    writes: HashMap<String, Writes>,
    /// The event at which each conversation ended: its number and time.
    endings: HashMap<String, (u64, SystemTime)>,
    /// By step: the number of the event of its first check.
    first_checks: HashMap<String, u64>,
    check_periods: Vec<Period>,
    change_times: OnceCell<Vec<SystemTime>>,
}

fn period(end: SystemTime, duration_ms: u64) -> Period {
    let start = end
        .checked_sub(Duration::from_millis(duration_ms) + CLOCK_LAG)
        .unwrap_or(end);
    start..=end + Duration::from_millis(1)
}

impl<'a> History<'a> {
    pub async fn read(
        store: &'a RunStore,
        toolbox: &Toolbox,
        workdir: &'a Workdir,
    ) -> Result<Self, Halt> {
        let mut history = Self {
            store,
            workdir,
            last_side_effect: 0,
            writes: HashMap::new(),
            endings: HashMap::new(),
            first_checks: HashMap::new(),
            check_periods: Vec::new(),
            change_times: OnceCell::new(),
        };
        let mut after = 0;
        loop {
            let page = store.events(after, EVENTS_AT_ONCE).await?;
            let Some(last) = page.last() else {
                return Ok(history);
            };
            after = last.seq;
            for event in page {
                history.apply(event, toolbox);
            }
        }
    }

    fn apply(&mut self, event: Event, toolbox: &Toolbox) {
        match event.kind {
            EventKind::Agent {
                conversation,
                status: TaskStatus::Done,
                ..
            } => {
                self.endings.insert(conversation, (event.seq, event.time));
            }
            EventKind::ToolCall {
                task,
                tool,
                is_error,
                duration_ms,
                ..
            } if toolbox.may_write(&tool) => {
                self.last_side_effect = event.seq;
                let writes = self.writes.entry(task).or_default();
                if toolbox.changes_files(&tool) {
                    writes.used_a_file_tool |= !is_error;
                } else {
                    writes.commands.push(period(event.time, duration_ms));
                }
            }
            EventKind::ToolCall {
                task,
                tool,
                duration_ms,
                ..
            } if tool == "check" => {
                self.first_checks.entry(task).or_insert(event.seq);
                self.check_periods.push(period(event.time, duration_ms));
            }
            _ => {}
        }
    }

    /// Whether an agent may have written since these checks ran, perhaps to files that git ignores.
    pub fn has_writes_after_the_checks(&self, step: &StepKey) -> bool {
        self.first_checks
            .get(step.as_str())
            .is_some_and(|first| *first < self.last_side_effect)
    }

    /// When each file last changed, oldest first.
    async fn change_times(&self) -> Result<&[SystemTime], Halt> {
        Ok(self
            .change_times
            .get_or_try_init(|| self.workdir.change_times())
            .await?)
    }

    /// The checks of done tasks that ran before the last write, each command once.
    pub async fn outdated_checks(&self, graph: &TaskGraph) -> Result<Vec<String>, Halt> {
        // What checks write themselves, such as a report, is no reason to run them again.
        let is_by_a_check = |time: &&SystemTime| {
            self.check_periods
                .iter()
                .rev()
                .any(|period| period.contains(time))
        };
        let last_change = self
            .change_times()
            .await?
            .iter()
            .rfind(|time| !is_by_a_check(time));
        let mut outdated = IndexSet::new();
        let mut current = HashSet::new();
        for index in graph.with_status(TaskStatus::Done) {
            let is_current = self
                .endings
                .get(graph.last_attempt(index).as_str())
                .is_some_and(|(seq, time)| {
                    *seq > self.last_side_effect
                        && last_change.is_none_or(|change| *change <= *time + CLOCK_LAG)
                });
            let commands = &graph.tasks[index].checks;
            if is_current {
                current.extend(commands);
            } else {
                outdated.extend(commands);
            }
        }
        Ok(outdated
            .into_iter()
            .filter(|command| !current.contains(command))
            .cloned()
            .collect())
    }

    /// A task that depends on this one, directly or not, and has written files.
    pub async fn dependant_that_wrote<'g>(
        &self,
        graph: &'g TaskGraph,
        task: usize,
    ) -> Result<Option<&'g str>, Halt> {
        let times = self.change_times().await?;
        let changed_during = |period: &Period| {
            let first = times.partition_point(|time| time < period.start());
            times.get(first).is_some_and(|time| period.contains(time))
        };
        let mut reached = graph.shape.feeds[task].clone();
        let mut seen = HashSet::new();
        while let Some(dependant) = reached.pop() {
            if !seen.insert(dependant) {
                continue;
            }
            let id = &graph.tasks[dependant].id;
            let wrote = |writes: &Writes| {
                writes.used_a_file_tool || writes.commands.iter().any(changed_during)
            };
            if self.writes.get(id).is_some_and(wrote) {
                return Ok(Some(id));
            }
            reached.extend(&graph.shape.feeds[dependant]);
        }
        Ok(None)
    }

    /// Whether the task's agent had left processes running when its checks passed.
    pub async fn had_background_processes(
        &self,
        graph: &TaskGraph,
        task: usize,
    ) -> Result<bool, Halt> {
        Ok(left_processes_running(self.store, &graph.last_attempt(task)).await?)
    }
}

pub(crate) async fn left_processes_running(
    store: &RunStore,
    conversation: &StepKey,
) -> Result<bool, JournalError> {
    let records = store.read(&Log::conversation(conversation)).await?;
    let last_known = records.iter().rev().find_map(|record| match record {
        ConversationRecord::Result { background, .. } => Some(*background),
        ConversationRecord::BackgroundLost => Some(false),
        _ => None,
    });
    Ok(last_known.unwrap_or_default())
}
