//! Running a graph: a task starts the moment that its dependencies are done and a slot is free.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::assign::Assigner;
use super::attempt::Attempt;
use super::rounds::Rounds;
use super::waiting::WaitingTasks;
use super::{GraphRunner, Place, TaskGraph};
use crate::runtime::result_key;
use crate::store::WriteBatch;
use crate::store::records::TaskChange;
use crate::team::{Scheduler, Task, WorkBehind};
use crate::types::{Halt, Reason, TaskStatus};

/// A task that may start. The greatest goes first, so the order of the fields is the priority.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ready {
    is_under_way: bool,
    work_behind: WorkBehind,
    task: Reverse<usize>,
}

enum Woken {
    Attempted {
        task: usize,
        agent: usize,
        result: Result<TaskChange, Halt>,
    },
    WaitedToRetry(usize),
}

/// Tasks are named by their index in the graph, and agents by theirs in the team.
pub(super) struct Schedule<'a> {
    runner: &'a GraphRunner,
    graph: &'a mut TaskGraph,
    tasks: &'a [Task],
    goal: Option<&'a str>,
    place: &'a Place,
    work_behind: Vec<WorkBehind>,
    assigner: Assigner<'a>,
    agents: HashMap<&'a str, usize>,
    /// For each task, how many of its dependencies are not done.
    unmet: Vec<usize>,
    ready: BinaryHeap<Ready>,
    in_progress: FuturesUnordered<BoxFuture<'a, Woken>>,
    free_slots: usize,
    /// The tasks that have started and not ended, be they at work or at a gate.
    running: usize,
    parked: WaitingTasks<'a>,
    rounds: Rounds,
}

impl<'a> Schedule<'a> {
    pub fn new(
        runner: &'a GraphRunner,
        graph: &'a mut TaskGraph,
        tasks: &'a [Task],
        goal: Option<&'a str>,
        place: &'a Place,
    ) -> Self {
        let team = &runner.run.team;
        let was_assigned =
            |index: &usize| tasks[*index].agent.is_none() && graph.progress(*index).agent.is_some();
        let count_unmet = |needs: &Vec<usize>| {
            needs
                .iter()
                .filter(|need| graph.status(**need) != TaskStatus::Done)
                .count()
        };
        Self {
            work_behind: match team.scheduler {
                Scheduler::DependencyFirst => graph.shape.work_behind(),
                _ => Vec::new(),
            },
            assigner: Assigner::new(team, (0..tasks.len()).filter(was_assigned).count()),
            agents: team.agent_names().zip(0..).collect(),
            unmet: graph.shape.needs.iter().map(count_unmet).collect(),
            ready: BinaryHeap::new(),
            in_progress: FuturesUnordered::new(),
            free_slots: team.limits.tasks_at_once(),
            running: graph.with_status(TaskStatus::Running).len(),
            parked: WaitingTasks::new(&runner.run.gates),
            rounds: Rounds::new(&runner.run, graph),
            runner,
            graph,
            tasks,
            goal,
            place,
        }
    }

    pub async fn finish(mut self) -> Result<(), Halt> {
        self.pick_up();
        loop {
            for task in self.parked.take_decided() {
                self.make_ready(task);
            }
            while self.may_start_another()
                && let Some(Ready {
                    task: Reverse(task),
                    ..
                }) = self.ready.pop()
            {
                self.start(task)?;
            }
            self.tell_the_queue_what_is_left();
            if !self.in_progress.is_empty() {
                tokio::select! {
                    biased;
                    Some(woken) = self.in_progress.next() => self.take_in(woken)?,
                    () = self.parked.next_decision(), if !self.parked.is_empty() => {}
                }
            } else if !self.parked.is_empty() {
                self.parked.wait_or_pause().await?;
            } else if self.rounds.has_more() {
                for task in self.rounds.open_next(&self.runner.run, self.graph)? {
                    self.make_ready(task);
                }
            } else {
                return Ok(());
            }
        }
    }

    fn tell_the_queue_what_is_left(&self) {
        let Some(queue) = &self.place.queue else {
            return;
        };
        let is_left = |task: &usize| {
            matches!(
                self.graph.status(*task),
                TaskStatus::Pending | TaskStatus::Running
            )
        };
        let most = self.runner.run.team.limits.tasks_at_once();
        let left = (0..self.tasks.len())
            .rev()
            .filter(is_left)
            .take(most.saturating_add(1));
        let left = Vec::from_iter(left.map(|task| self.tasks[task].id.clone()));
        queue.expect((1..=most).contains(&left.len()).then_some(left));
    }

    fn may_start_another(&self) -> bool {
        let has_its_worktree = self.ready.peek().is_some_and(|next| next.is_under_way);
        // A task that waits at a gate still has its worktree, so others wait for disk.
        let has_room = self.place.queue.is_none()
            || self.running < self.runner.run.team.limits.tasks_at_once();
        self.free_slots > 0 && (has_its_worktree || has_room)
    }

    /// Goes on from what the journal holds, which may end in the middle of any of these steps.
    fn pick_up(&mut self) {
        self.revive();
        for task in 0..self.tasks.len() {
            match self.graph.status(task) {
                TaskStatus::Done => {}
                TaskStatus::Failed | TaskStatus::Blocked => self.block_descendants(task),
                TaskStatus::Pending if self.graph.progress(task).failures > 0 => {
                    self.wait_to_retry(task)
                }
                _ if self.unmet[task] == 0 => self.make_ready(task),
                _ => {}
            }
        }
    }

    /// Gives a fresh start to tasks that failed before a retry of the run, and to blocked ones whose
    /// way is clear again, be it through that or through a replacement.
    fn revive(&mut self) {
        for task in self.graph.shape.order.clone() {
            let progress = self.graph.progress(task);
            let is_in_the_way = |need: &usize| {
                matches!(
                    self.graph.status(*need),
                    TaskStatus::Failed | TaskStatus::Blocked
                )
            };
            let is_revived = match progress.status {
                TaskStatus::Failed => {
                    progress.failed_in_epoch < self.runner.run.epoch
                        && progress.replaced_by.is_none()
                }
                TaskStatus::Blocked => !self.graph.shape.needs[task].iter().any(is_in_the_way),
                _ => false,
            };
            if is_revived {
                self.graph
                    .record(task, TaskChange::Revived, WriteBatch::default());
            }
        }
    }

    fn make_ready(&mut self, task: usize) {
        if self.rounds.holds_back(self.graph, task) {
            return;
        }
        let progress = self.graph.progress(task);
        self.ready.push(Ready {
            is_under_way: progress.attempts > 0
                && (self.place.queue.is_none() || progress.status == TaskStatus::Running),
            work_behind: self.work_behind.get(task).copied().unwrap_or_default(),
            task: Reverse(task),
        });
    }

    fn wait_to_retry(&mut self, task: usize) {
        let wait = self.tasks[task].wait_after(self.graph.progress(task).failures);
        self.in_progress.push(Box::pin(async move {
            tokio::time::sleep(wait).await;
            Woken::WaitedToRetry(task)
        }));
    }

    fn agent_for(&mut self, task: usize) -> Result<usize, Halt> {
        let named = self
            .graph
            .progress(task)
            .agent
            .as_deref()
            .and_then(|name| self.agents.get(name).copied());
        let agent = named.or_else(|| self.assigner.choose(&self.tasks[task]));
        agent.ok_or_else(|| Halt::failed("the team has no agents"))
    }

    fn start(&mut self, task: usize) -> Result<(), Halt> {
        let agent = self.agent_for(task)?;
        if self.parked.park_if_stalled(task, agent) {
            return Ok(());
        }
        let runner = self.runner;
        if self.graph.status(task) != TaskStatus::Running {
            self.running += 1;
            let started = TaskChange::Started {
                agent: runner.run.team.agents[agent].name.clone(),
            };
            self.graph.record(task, started, WriteBatch::default());
        }
        let attempt = Attempt::new(
            runner,
            self.graph,
            (task, &self.tasks[task]),
            &runner.run.team.agents[agent],
            self.goal,
            self.place,
        );
        self.free_slots -= 1;
        self.assigner.busy[agent] += 1;
        self.in_progress.push(Box::pin(async move {
            Woken::Attempted {
                task,
                agent,
                result: attempt.make().await,
            }
        }));
        Ok(())
    }

    fn take_in(&mut self, woken: Woken) -> Result<(), Halt> {
        match woken {
            Woken::WaitedToRetry(task) => self.make_ready(task),
            Woken::Attempted {
                task,
                agent,
                result,
            } => {
                self.free_slots += 1;
                self.assigner.busy[agent] -= 1;
                match result {
                    Ok(writes) => self.conclude(task, agent, writes),
                    Err(Halt(Reason::Paused(pause))) => {
                        if !self.parked.park(task, agent, pause) {
                            self.make_ready(task);
                        }
                    }
                    Err(halt) => return Err(halt),
                }
            }
        }
        Ok(())
    }

    fn conclude(&mut self, task: usize, agent: usize, task_change: TaskChange) {
        let agent = &self.runner.run.team.agents[agent];
        let writes = match &task_change {
            TaskChange::Done { output, .. } if self.runner.run.team.shares_memory_with(agent) => {
                self.runner
                    .blackboard
                    .post(&agent.name, &result_key(&self.tasks[task].id), output)
            }
            _ => WriteBatch::default(),
        };
        self.running -= 1;
        self.graph.record(task, task_change, writes);
        match self.graph.status(task) {
            TaskStatus::Pending => self.wait_to_retry(task),
            TaskStatus::Done => self.release_dependants(task),
            _ => self.block_descendants(task),
        }
    }

    fn release_dependants(&mut self, done: usize) {
        for dependant in self.graph.shape.feeds[done].clone() {
            self.unmet[dependant] -= 1;
            if self.unmet[dependant] == 0 {
                self.make_ready(dependant);
            }
        }
    }

    fn block_descendants(&mut self, failed: usize) {
        let mut reached = self.graph.shape.feeds[failed].clone();
        while let Some(task) = reached.pop() {
            if self.graph.status(task) == TaskStatus::Pending {
                self.graph
                    .record(task, TaskChange::Blocked, WriteBatch::default());
                reached.extend(&self.graph.shape.feeds[task]);
            }
        }
    }
}
