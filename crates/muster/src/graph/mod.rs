//! Running a task graph: a task starts the moment that its dependencies are done and a slot is free.

mod assign;
mod attempt;
mod checks;
mod ledger;
mod shape;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};

use self::assign::Assigner;
use self::attempt::Attempt;
pub(crate) use self::attempt::converse_and_check;
pub(crate) use self::checks::{Checked, Checker};
pub(crate) use self::ledger::reports;
use self::ledger::{Ledger, Step};
pub(crate) use self::shape::Shape;
use crate::agent::Prompt;
use crate::flows::Reason;
use crate::run::{Change, Context, segment};
use crate::team::{check_tasks, quoted};
use crate::types::text::brief;
use crate::{GateKind, Halt, Scheduler, Task, TaskReport, TaskStatus};

const LISTED_AT_A_GATE: usize = 30;

/// Tasks under way go first, then those with the most work behind them, then those listed first.
type Priority = (bool, (u32, u32), Reverse<usize>);

enum Woken {
    /// `decisions` is how many the run had when the attempt was taken up.
    Attempted {
        place: usize,
        agent: usize,
        decisions: usize,
        result: Result<Step, Halt>,
    },
    WaitedToRetry(usize),
}

struct Graph<'a> {
    run: &'a Context,
    key: &'a str,
    goal: Option<&'a str>,
    tasks: &'a [Task],
    shape: Shape,
    work_behind: Vec<(u32, u32)>,
    ledger: Ledger<'a>,
    assigner: Assigner<'a>,
    agent_places: HashMap<&'a str, usize>,
    /// For each task, its dependencies that are not done.
    unmet: Vec<usize>,
    ready: BinaryHeap<Priority>,
    in_progress: FuturesUnordered<BoxFuture<'a, Woken>>,
    free_slots: usize,
    /// Tasks that wait for a decision. They hold no slot.
    parked: Vec<usize>,
    /// Agents whose calls meet a budget or provider gate, so that starting their other tasks is of no use.
    stalled: HashSet<usize>,
    /// With `approve: [rounds]`, the last round that may run, and the ready tasks of later ones.
    open_round: u32,
    later: Vec<usize>,
}

/// Runs the tasks as far as they can go. A failed task is no error: it is in the reports.
pub(crate) async fn run_graph(
    run: &Context,
    key: &str,
    goal: Option<&str>,
    tasks: &[Task],
) -> Result<Vec<TaskReport>, Halt> {
    let invalid = |faults: Vec<crate::team::Fault>| {
        Halt::failed(
            faults
                .iter()
                .map(|fault| fault.sentence())
                .collect::<Vec<_>>()
                .join("; "),
        )
    };
    let shape = check_tasks(tasks, &run.team).map_err(invalid)?;
    let ledger = Ledger::open(run, key, tasks).await?;
    let assigned = tasks
        .iter()
        .zip(&ledger.tasks)
        .filter(|(task, now)| task.agent.is_none() && now.report.agent.is_some());
    let is_done = |place: &&usize| ledger.status(**place) == TaskStatus::Done;
    let graph = Graph {
        work_behind: if run.team.scheduler == Scheduler::DependencyFirst {
            shape.work_behind()
        } else {
            Vec::new()
        },
        assigner: Assigner::new(&run.team, assigned.count()),
        agent_places: run.team.agent_names().zip(0..).collect(),
        unmet: shape
            .needs
            .iter()
            .map(|needs| needs.len() - needs.iter().filter(is_done).count())
            .collect(),
        ready: BinaryHeap::new(),
        in_progress: FuturesUnordered::new(),
        free_slots: run.team.limits.tasks_at_once(),
        parked: Vec::new(),
        stalled: HashSet::new(),
        open_round: if run.team.approves("rounds") {
            0
        } else {
            u32::MAX
        },
        later: Vec::new(),
        run,
        key,
        goal,
        tasks,
        shape,
        ledger,
    };
    graph.finish().await
}

impl Graph<'_> {
    async fn finish(mut self) -> Result<Vec<TaskReport>, Halt> {
        self.pick_up();
        let (run, mut decisions) = (self.run, self.run.decisions());
        loop {
            if std::mem::replace(&mut decisions, run.decisions()) != decisions {
                self.stalled.clear();
                std::mem::take(&mut self.parked)
                    .into_iter()
                    .for_each(|place| self.make_ready(place));
            }
            while self.free_slots > 0
                && let Some((_, _, Reverse(place))) = self.ready.pop()
            {
                self.start(place)?;
            }
            if self.in_progress.is_empty() {
                match (self.parked.is_empty(), self.later.is_empty()) {
                    (false, _) => return Err(Halt(Reason::Paused)),
                    (true, false) => self.open_next_round()?,
                    (true, true) => {
                        return Ok(self
                            .ledger
                            .tasks
                            .into_iter()
                            .map(|task| task.report)
                            .collect());
                    }
                }
                continue;
            }
            tokio::select! {
                biased;
                Some(woken) = self.in_progress.next() => self.take_in(woken)?,
                () = run.until(|gates| gates.standing.decided.len() != decisions), if !self.parked.is_empty() => {}
            }
        }
    }

    /// Goes on from what the journal holds, which may end in the middle of any of these steps.
    fn pick_up(&mut self) {
        let with_status = |graph: &Self, status| {
            (0..graph.tasks.len())
                .filter(|place| graph.ledger.status(*place) == status)
                .collect::<Vec<_>>()
        };
        let revived = with_status(self, TaskStatus::Failed)
            .into_iter()
            .filter(|place| self.ledger.tasks[*place].failed_in_epoch < self.run.epoch);
        let revived: Vec<usize> = revived.collect();
        if !revived.is_empty() {
            for place in with_status(self, TaskStatus::Blocked)
                .into_iter()
                .chain(revived)
            {
                self.ledger.record(place, Step::Revived, Change::default());
            }
        }
        for place in 0..self.tasks.len() {
            match self.ledger.status(place) {
                TaskStatus::Failed | TaskStatus::Blocked => self.block_descendants(place),
                TaskStatus::Pending if self.ledger.tasks[place].failures > 0 => {
                    self.wait_to_retry(place)
                }
                TaskStatus::Pending | TaskStatus::Running | TaskStatus::Skipped
                    if self.unmet[place] == 0 =>
                {
                    self.make_ready(place)
                }
                _ => {}
            }
        }
    }

    fn make_ready(&mut self, place: usize) {
        if self.shape.round[place] > self.open_round {
            return self.later.push(place);
        }
        let is_under_way = self.ledger.tasks[place].report.attempts > 0;
        self.ready.push((
            is_under_way,
            self.work_behind.get(place).copied().unwrap_or_default(),
            Reverse(place),
        ));
    }

    fn wait_to_retry(&mut self, place: usize) {
        let wait = self.tasks[place].wait_after(self.ledger.tasks[place].failures);
        self.in_progress.push(Box::pin(async move {
            tokio::time::sleep(wait).await;
            Woken::WaitedToRetry(place)
        }));
    }

    fn start(&mut self, place: usize) -> Result<(), Halt> {
        let (run, task) = (self.run, &self.tasks[place]);
        let named = self.ledger.tasks[place]
            .report
            .agent
            .as_deref()
            .and_then(|name| self.agent_places.get(name).copied());
        let agent = named
            .or_else(|| self.assigner.choose(task))
            .ok_or_else(|| Halt::failed("the team has no agents"))?;
        if self.stalled.contains(&agent) {
            self.parked.push(place);
            return Ok(());
        }
        if self.ledger.status(place) != TaskStatus::Running {
            self.ledger.record(
                place,
                Step::Started {
                    agent: run.team.agents[agent].name.clone(),
                },
                Change::default(),
            );
        }
        let progress = &self.ledger.tasks[place];
        let key = format!(
            "{}/{}/attempt/{}",
            self.key,
            segment(&task.id),
            progress.report.attempts
        );
        let (attempt, prompt) = (
            Attempt {
                run,
                key,
                task,
                agent: &run.team.agents[agent],
                failures: progress.failures,
            },
            self.prompt(place),
        );
        self.free_slots -= 1;
        self.assigner.busy[agent] += 1;
        let decisions = run.decisions();
        self.in_progress.push(Box::pin(async move {
            Woken::Attempted {
                place,
                agent,
                decisions,
                result: attempt.make(prompt).await,
            }
        }));
        Ok(())
    }

    fn prompt(&self, place: usize) -> Prompt {
        let task = &self.tasks[place];
        let mut prompt = Prompt::new(match self.goal {
            Some(goal) => format!("The team's goal: {goal}\n\nYour task: {}", task.description),
            None => task.description.clone(),
        });
        for need in &self.shape.needs[place] {
            let report = &self.ledger.tasks[*need].report;
            prompt = prompt.section(
                format_args!("Result of task {}", brief(&report.id, 80)),
                report.output.as_deref().unwrap_or_default(),
            );
        }
        prompt = prompt.section(
            "The last attempt failed. Mend this",
            self.ledger.tasks[place]
                .report
                .error
                .as_deref()
                .unwrap_or_default(),
        );
        match task.checks.is_empty() {
            true => prompt,
            false => prompt.then(format!(
                "When you have answered, this must pass: `{}`",
                task.checks.join("`, `")
            )),
        }
    }

    fn take_in(&mut self, woken: Woken) -> Result<(), Halt> {
        let (place, agent, decisions, result) = match woken {
            Woken::Attempted {
                place,
                agent,
                decisions,
                result,
            } => (place, agent, decisions, result),
            Woken::WaitedToRetry(place) => {
                self.make_ready(place);
                return Ok(());
            }
        };
        self.free_slots += 1;
        self.assigner.busy[agent] -= 1;
        match result {
            Ok(step) => self.conclude(place, agent, step),
            // Its gate may have been decided while its other calls ran.
            Err(halt) if halt.is_pause() && decisions != self.run.decisions() => {
                self.make_ready(place)
            }
            Err(halt) if halt.is_pause() => {
                self.stalled
                    .extend(matches!(halt.0, Reason::Stalled).then_some(agent));
                self.parked.push(place);
            }
            Err(halt) => return Err(halt),
        }
        Ok(())
    }

    fn conclude(&mut self, place: usize, agent: usize, step: Step) {
        let (agent, mut change) = (&self.run.team.agents[agent], Change::default());
        if let Step::Done { output, .. } = &step
            && self.run.shares_memory_with(agent)
        {
            change = self.run.blackboard.write(
                &agent.name,
                &format!("task:{}", self.tasks[place].id),
                output,
                change,
            );
        }
        self.ledger.record(place, step, change);
        match self.ledger.status(place) {
            TaskStatus::Pending => self.wait_to_retry(place),
            TaskStatus::Done => {
                for fed in self.shape.feeds[place].clone() {
                    self.unmet[fed] -= 1;
                    if self.unmet[fed] == 0 {
                        self.make_ready(fed);
                    }
                }
            }
            _ => self.block_descendants(place),
        }
    }

    fn block_descendants(&mut self, failed: usize) {
        let mut reached = self.shape.feeds[failed].clone();
        while let Some(place) = reached.pop() {
            if self.ledger.status(place) == TaskStatus::Pending {
                self.ledger.record(place, Step::Blocked, Change::default());
                reached.extend(&self.shape.feeds[place]);
            }
        }
    }

    fn open_next_round(&mut self) -> Result<(), Halt> {
        let round = self.open_round + 1;
        // Tasks that `--retry-failed` has brought back were not among those that were approved before.
        let key = format!("{}/round/{round}/{}", self.key, self.run.epoch);
        if self.next_round().next().is_some()
            && !self
                .run
                .gate(&key, GateKind::Round, || self.round_prompt())?
                .is_approval()
        {
            for place in 0..self.tasks.len() {
                if self.ledger.status(place) == TaskStatus::Pending {
                    self.ledger.record(place, Step::Skipped, Change::default());
                }
            }
            return Err(Halt::cancelled(format!("round {} was rejected", round + 1)));
        }
        self.open_round = round;
        std::mem::take(&mut self.later)
            .into_iter()
            .for_each(|place| self.make_ready(place));
        Ok(())
    }

    fn next_round(&self) -> impl Iterator<Item = usize> {
        self.later
            .iter()
            .copied()
            .filter(|place| self.shape.round[*place] == self.open_round + 1)
    }

    fn round_prompt(&self) -> String {
        let finished = self
            .ledger
            .tasks
            .iter()
            .zip(&self.shape.round)
            .filter(|(_, round)| **round == self.open_round);
        let finished = finished.take(LISTED_AT_A_GATE).map(|(task, _)| {
            let TaskReport {
                id,
                status,
                output,
                error,
                ..
            } = &task.report;
            format!(
                "\n- {} {status}: {}",
                quoted(id),
                brief(
                    output
                        .as_ref()
                        .or(error.as_ref())
                        .map_or("", String::as_str),
                    200
                )
            )
        });
        let next = self
            .next_round()
            .take(LISTED_AT_A_GATE)
            .map(|place| &self.tasks[place]);
        let next = next.map(|task| {
            format!(
                "\n- {}: {}",
                quoted(&task.id),
                brief(&task.description, 200)
            )
        });
        let (finished, next) = (finished.collect::<String>(), next.collect::<String>());
        format!(
            "Round {} is over:{finished}\nStart the next, with {} task(s)?{next}",
            self.open_round + 1,
            self.next_round().count()
        )
    }
}
