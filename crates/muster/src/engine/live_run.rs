//! Puts a run's services together from what the journal holds. This is the one place that has them all.

use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;

use muster_journal::RunRow;

use super::Engine;
use super::core::open_workdirs;
use super::prepare::Resources;
use crate::agent::{AgentLoop, Converse, Providers, Setups, Surroundings, Teamwork, Tooling};
use crate::flows::Steps;
use crate::graph::{Execute, GraphRunner, LocalExecutor, MergeQueue, Place};
use crate::judge::{Judge, RemoteBench};
use crate::runtime::{
    Account, Blackboard, Bus, ChangeTracker, Decider, DurableSteps, Gates, LocalMessages, Memories,
    Notifier, Risks, RunContext, Secrets, Steering, TamperWatch,
};
use crate::store::records::{Definition, Guidance};
use crate::store::{Committer, ControlState, Hook, QueueState, Recorder, Transition, WriteBatch};
use crate::team::{Agent, Flow, Protection};
use crate::types::{Error, EventKind, GateKind, RunStatus, TeamError};
use crate::workspace::{
    Sessions, Site, Tripwire, Workdirs, agent_homes, check_scratch, remove_temporary_files,
};

/// How a process is connected to a run.
pub(crate) struct Wiring {
    pub committer: Arc<dyn Committer>,
    pub hooks: Vec<Hook>,
    pub decider: Option<Decider>,
    /// Of the processes that see a run's events, only the one that drives it runs `notify`.
    pub notifies: bool,
    /// On a worker that shares no folder: what stands for the workspace.
    pub site: Option<Arc<Site>>,
    pub remote_bench: Option<Arc<dyn RemoteBench>>,
}

impl Wiring {
    /// For a process that only writes to the run.
    pub fn new(committer: Arc<dyn Committer>) -> Self {
        Self {
            committer,
            hooks: Vec::new(),
            decider: None,
            notifies: false,
            site: None,
            remote_bench: None,
        }
    }

    fn workspace(&self, row: &RunRow) -> PathBuf {
        let site = self.site.as_ref();
        site.map_or_else(|| row.workspace.clone().into(), |site| site.workspace())
    }
}

pub(crate) struct LiveRun {
    pub engine: Engine,
    pub flow: Arc<Flow>,
    pub context: Arc<RunContext>,
    pub judge: Arc<Judge>,
    pub agent_loop: AgentLoop,
    pub account: Arc<Account>,
    /// The names of the agents that the coordinator can give tasks to.
    pub roster: Vec<String>,
    pub reviewer: Option<Agent>,
    pub blackboard: Arc<Blackboard>,
    pub(super) changes: Arc<ChangeTracker>,
    queue: Option<Arc<MergeQueue>>,
}

async fn load_context(
    engine: &Engine,
    row: &RunRow,
    definition: Definition,
    secrets: Secrets,
    wiring: Wiring,
) -> Result<RunContext, Error> {
    let backlog = definition.backlog().cloned();
    let checks = definition.checks().cloned().collect();
    let (store, team) = (engine.0.store(&row.id), definition.team);
    let mut control = ControlState::read(&store).await?;
    let epoch = control.epoch;
    let recorder = Recorder::new(store, wiring.committer, row.last_event, wiring.hooks);
    let recorder = Arc::new(recorder);
    let risks = Arc::new(Risks::new(take(&mut control.risks), recorder.clone()));
    if wiring.notifies {
        send_notices(engine.0.notifier(&team, row), &recorder, &risks);
    }
    let steering = Steering::new(take(&mut control.guidance), recorder.clone());
    let gates = Gates::new(control, &team, recorder.clone(), wiring.decider);
    let gates = Arc::new(gates);
    Ok(RunContext {
        durable: DurableSteps::load(epoch, recorder.clone(), gates.clone()).await?,
        subject: definition.flow.subject().map(str::to_owned),
        checks,
        default_check: definition.default_check,
        backlog,
        origin: definition.origin.unwrap_or_default(),
        is_sandboxed: definition.sandboxed,
        team,
        epoch,
        recorder,
        gates,
        steering,
        risks,
        secrets,
    })
}

pub(super) async fn load_judge(
    engine: &Engine,
    row: &RunRow,
    definition: Definition,
    mut secrets: Secrets,
    wiring: Wiring,
) -> Result<Judge, Error> {
    let (core, root, team) = (&engine.0, &wiring.workspace(row), &definition.team);
    let keys = &core.keys_kept_from_commands(&secrets, team);
    let (site, remote_bench) = (wiring.site.clone(), wiring.remote_bench.clone());
    let mut source = core.worktree_source(team, root);
    let mut scratch = check_scratch(&core.home, &row.id);
    if let Some(site) = &site {
        source = site.adapt(source);
        scratch = site.folder.join("checks");
    }
    let workdirs = open_workdirs(&row.id, &source, &definition, keys).await?;
    source.git = source.git.at(workdirs.main.root());
    // What fails here fails again, and says so, when a worktree is saved.
    if team.worktrees.is_some()
        && let Ok(files) = source.private_files().await
    {
        secrets.from_files = files.values();
    }
    let tripwire = Tripwire::set(&row.id, root, &definition, &core.home);
    let protection =
        Protection::in_workspace(&team.protect, root).map_err(|problem| team.explain(problem))?;
    let run = Arc::new(load_context(engine, row, definition, secrets, wiring).await?);
    let sessions = Arc::<Sessions>::default();
    let tamper_watch = TamperWatch {
        tripwire,
        git_guard: workdirs.git_guard(&row.id).into(),
        actions: Arc::default(),
        sessions: sessions.clone(),
        workspace: root.to_owned(),
        risks: run.risks.clone(),
    };
    Ok(Judge {
        source,
        protection: Arc::new(protection),
        sessions,
        tamper_watch: Arc::new(tamper_watch),
        scratch,
        site,
        remote_bench,
        state: Default::default(),
        workdirs,
        run,
    })
}

impl LiveRun {
    pub async fn load(
        engine: &Engine,
        row: &RunRow,
        definition: Definition,
        resources: Resources,
        wiring: Wiring,
    ) -> Result<Self, Error> {
        let core = &engine.0;
        let (flow, has_a_queue) = (Arc::new(definition.flow.clone()), definition.has_a_queue);
        let judge = Arc::new(load_judge(engine, row, definition, resources.secrets, wiring).await?);
        let (run, Workdirs { main, git, .. }) = (&judge.run, &judge.workdirs);
        let store = run.recorder.store();
        let account = Account::new(row.totals, run.gates.clone(), run.recorder.clone());
        let account = Arc::new(account);
        let bus = Arc::new(Bus::read(store).await?);
        let blackboard = Arc::new(Blackboard::read(store).await?);
        let (models, toolbox) = (Arc::new(resources.models), Arc::new(resources.toolbox));
        let changes = ChangeTracker::new(git.clone(), main.clone(), &core.home, run.clone());
        let changes = Arc::new(changes);
        let mut queue = None;
        if has_a_queue {
            let state = QueueState::read(store).await?;
            let opened = MergeQueue::new(judge.clone(), changes.clone(), &row.title, state);
            queue = Some(Arc::new(opened));
        }
        let agent_loop = AgentLoop {
            run: run.clone(),
            setups: Arc::new(Setups {
                known: Setups::read(store).await?,
                run: run.clone(),
                flow: flow.clone(),
                workdir: main.clone(),
                models: models.clone(),
                toolbox: toolbox.clone(),
            }),
            providers: Providers {
                models,
                budget: account.clone(),
            },
            tooling: Arc::new(Tooling {
                toolbox,
                protection: judge.protection.clone(),
                sessions: judge.sessions.clone(),
                tamper_watch: judge.tamper_watch.clone(),
                agent_homes: agent_homes(&core.home, &row.id),
            }),
            teamwork: Teamwork {
                bus: bus.clone(),
                messages: Arc::new(LocalMessages {
                    bus,
                    blackboard: blackboard.clone(),
                    recorder: run.recorder.clone(),
                }),
                memories: Arc::new(Memories {
                    store: core.memory.clone(),
                    run: row.id.clone(),
                    workspace: row.workspace.clone().into(),
                    risks: run.risks.clone(),
                }),
            },
            surroundings: Arc::new(Surroundings {
                run: run.clone(),
                main: main.clone(),
                git: git.clone(),
                git_states: Default::default(),
            }),
        };
        Ok(Self {
            engine: engine.clone(),
            context: run.clone(),
            roster: resources.roster,
            reviewer: resources.reviewer,
            flow,
            judge,
            agent_loop,
            account,
            blackboard,
            changes,
            queue,
        })
    }

    /// For a stored run that is not being changed.
    pub async fn reopen(engine: &Engine, row: &RunRow, wiring: Wiring) -> Result<Self, Error> {
        let (definition, budget) = engine.0.stored(&row.id).await?;
        let resources = engine
            .0
            .equip(&definition, &wiring.workspace(row), budget)
            .await?;
        Self::load(engine, row, definition, resources, wiring).await
    }

    pub fn id(&self) -> &str {
        self.context.id()
    }

    /// Does assignments in this process, with `agents` for their conversations.
    pub fn executor(&self, agents: Arc<dyn Converse>) -> LocalExecutor {
        LocalExecutor {
            agents,
            judge: self.judge.clone(),
        }
    }

    pub(super) fn steps(&self, executor: Arc<dyn Execute>) -> Steps {
        let runner = GraphRunner {
            run: self.context.clone(),
            judge: self.judge.clone(),
            executor,
            reviewer: self.reviewer.clone(),
            models: self.agent_loop.providers.models.clone(),
            toolbox: self.agent_loop.tooling.toolbox.clone(),
            blackboard: self.blackboard.clone(),
            memories: self.agent_loop.teamwork.memories.clone(),
            changes: self.changes.clone(),
        };
        let place = Place {
            workdir: self.judge.workdirs.main.clone(),
            queue: self.queue.clone(),
        };
        Steps::new(runner, self.roster.as_slice().into(), place)
    }

    /// The batch that moves the run to `running`, and says what it runs on.
    pub(super) fn opening(&self, transition: Transition) -> WriteBatch {
        let run = &self.context;
        if !run.is_sandboxed {
            let risk = "the sandbox is off, so commands can do all that you can";
            run.risks.record(risk);
            if run.team.worktrees.is_some() {
                run.risks.record(
                    "with no sandbox, a check that reaches into your checkout tests that, and not the worktree",
                );
            }
        }
        let models = self.agent_loop.providers.models.ids();
        let (budget, held) = (run.gates.budget(), self.account.held());
        WriteBatch::default().status_with_terms(transition, models, budget, held)
    }

    /// Acts on an event that may have come from another process.
    pub fn absorb(&self, event: &EventKind) {
        let gates = &self.context.gates;
        if let Some(gate) = event.opened_gate() {
            gates.absorb_opening(gate);
        }
        if let Some(risk) = event.risk() {
            self.context.risks.absorb(risk);
        }
        match event {
            EventKind::Gate {
                id,
                kind,
                decision: Some(decision),
                ..
            } => {
                if *kind == GateKind::Provider {
                    self.agent_loop.providers.models.health.reset();
                }
                gates.absorb_decision(id, decision.clone());
            }
            EventKind::Gate {
                id,
                withdrawn: true,
                ..
            } => gates.absorb_withdrawal(id),
            EventKind::Tell { id, task, text } => self.context.steering.absorb(Guidance {
                id: id.clone(),
                task: task.clone(),
                text: text.clone(),
            }),
            EventKind::Run {
                status: RunStatus::Cancelled,
                ..
            } => gates.absorb_cancellation("cancelled".to_owned()),
            _ => {}
        }
    }

    /// Kills whatever commands still run.
    pub async fn end_commands(&self, run_has_ended: bool) {
        self.agent_loop.tooling.sessions.end_all().await;
        self.agent_loop.tooling.tamper_watch.look().await;
        if run_has_ended {
            remove_temporary_files(&self.engine.0.home, self.id()).await;
            self.changes.remove_own_files().await;
        }
    }
}

fn send_notices(
    notifier: Result<Option<Notifier>, TeamError>,
    recorder: &Recorder,
    risks: &Arc<Risks>,
) {
    match notifier {
        Ok(Some(notifier)) => {
            let risks = risks.clone();
            recorder.listen(move |event| {
                notifier.observe(&event.kind, &risks);
                true
            });
        }
        Ok(None) => {}
        Err(error) => risks.record(&format!("no notices are sent: {error}")),
    }
}
