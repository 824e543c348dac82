//! A new run from the team as it is now, which does only the tasks that have changed.

use std::collections::HashSet;
use std::path::Path;

use muster_journal::RunRow;
use serde::Serialize;

use super::earlier_work::EarlierWork;
use super::reuse::Reuse;
use super::stored_run::StoredRun;
use super::{Engine, Run};
use crate::store::records::{ConversationRecord, Definition, KeptTask, Origin};
use crate::store::{Log, StepKey, StoredGraph, WriteBatch};
use crate::team::{DEFAULT_FILE, Flow, Job, Overrides, Team};
use crate::types::text::{quoted, suggestion};
use crate::types::{Error, GateKind, RiskKind, RunStatus, Spend, TaskStatus};

/// What a rerun does besides the tasks that have changed. The default is nothing.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Rerun {
    tasks: Vec<String>,
    models: Vec<String>,
}

impl Rerun {
    /// Runs this task again, and so all that depend on it.
    pub fn task(mut self, id: impl Into<String>) -> Self {
        self.tasks.push(id.into());
        self
    }

    /// Has the tasks that run use this model, whatever their agents name. More calls add fallbacks.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.models.push(model.into());
        self
    }
}

/// What a rerun will do with one task.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "describe", derive(ts_rs::TS, utoipa::ToSchema))]
#[non_exhaustive]
pub struct RerunTask {
    /// Its id.
    pub id: String,
    /// Whether it is kept, at no cost.
    pub reused: bool,
    /// Why it runs, where it does.
    pub reason: Option<String>,
    /// What it took when it last ran.
    pub last_usage: Spend,
}

/// A rerun that is worked out and has not started.
#[derive(Serialize)]
#[cfg_attr(feature = "describe", derive(ts_rs::TS, utoipa::ToSchema))]
#[non_exhaustive]
pub struct RerunPlan {
    /// The earlier run's id.
    pub parent: String,
    /// Empty where the coordinator has to plan afresh.
    pub tasks: Vec<RerunTask>,
    /// False in a shared folder, where tasks that run again find the files as they are now.
    pub rewinds_files: bool,
    /// Earlier work that the rerun will not have. Each becomes a risk.
    pub warnings: Vec<String>,
    #[serde(skip)]
    row: RunRow,
    #[serde(skip)]
    definition: Definition,
    #[serde(skip)]
    kept: Vec<KeptTask>,
    #[serde(skip)]
    inherited: WriteBatch,
}

impl Engine {
    /// The team in `file`, or else in the run's own file as it is now, with all that the run was given besides.
    pub async fn team_for_rerun(&self, run: &str, file: Option<&Path>) -> Result<Team, Error> {
        let parent = self.parent_of_a_rerun(run).await?;
        let workspace = &self.0.workspace;
        let own = parent.definition.team_file.as_deref();
        let own = own.map(|own| own.strip_prefix(workspace).unwrap_or(own));
        // Naming the usual file would count as having read it.
        let own = own.filter(|own| file.is_none() && *own != Path::new(DEFAULT_FILE));
        let mut risks = parent.control.risks.iter();
        if let Some(own) = own
            && risks.any(|risk| risk.is_about(RiskKind::Tampering, &own.to_string_lossy()))
        {
            return Err(Error::ChangedTeamFile(own.to_owned()));
        }
        let team = self.load_team(file.or(own))?;
        Ok(parent.given().overrides.apply_to(team))
    }

    /// Works out which of a run's tasks `team` can keep. No model is called, and no run is stored.
    pub async fn plan_rerun(
        &self,
        run: &str,
        team: Team,
        rerun: Rerun,
    ) -> Result<RerunPlan, Error> {
        let parent = self.parent_of_a_rerun(run).await?;
        let graph = parent.graph().await?;
        let mut definition = self
            .define_rerun(&parent, &graph, team, &rerun.models)
            .await?;
        let ids = definition.team.tasks.iter().map(|task| task.id.as_str());
        let is_unknown = |id: &&String| ids.clone().all(|known| known != *id);
        if let Some(unknown) = rerun.tasks.iter().find(is_unknown) {
            let (id, hint) = (quoted(unknown), suggestion(unknown, ids));
            return Err(Error::Usage(format!("there is no task {id}; {hint}")));
        }
        let earlier_work = EarlierWork::read(&parent).await;
        let reuse = Reuse {
            engine: self,
            parent: &parent,
            graph: &graph,
            definition: &definition,
            forced: &rerun.tasks,
            is_all_gone: earlier_work.is_all_gone(),
        };
        let (tasks, kept) = reuse.decide().await?;
        if !rerun.models.is_empty() {
            use_only_the_teams_model(&mut definition);
        }
        let origin = definition.origin.get_or_insert_default();
        origin.warnings.extend(earlier_work.warning());
        origin.files_before = earlier_work.files_before;
        let on_the_branch = kept.iter().filter(|task| task.is_on_the_branch);
        origin.kept_tip = on_the_branch.rev().find_map(|task| task.commit.clone());
        origin.risks = match origin.kept_tip.is_some() {
            true => parent.risks_to_hand_on(),
            false => parent.origin().risks,
        };
        Ok(RerunPlan {
            warnings: origin.warnings.clone(),
            parent: parent.row.id.clone(),
            tasks,
            rewinds_files: definition.has_a_queue,
            inherited: inherited_conversation(&parent).await?,
            row: parent.row,
            definition,
            kept,
        })
    }

    /// Starts a rerun. The earlier run and its branch stay as they are.
    pub async fn rerun(&self, plan: RerunPlan) -> Result<Run, Error> {
        let inherited = plan.inherited.record(&Log::kept_tasks(), 0, &plan.kept);
        self.start_after(&plan.row, plan.definition, inherited)
            .await
    }

    async fn parent_of_a_rerun(&self, run: &str) -> Result<StoredRun, Error> {
        let parent = StoredRun::read(self, run).await?;
        let (flow, workspace) = (&parent.definition.flow, &parent.row.workspace);
        if !matches!(flow, Flow::Team { .. } | Flow::Agent { .. }) {
            let what = format!("is a `{}`, which has no tasks to run again", flow.name());
            return Err(parent.refusal(&what));
        }
        if parent.status == RunStatus::Running {
            return Err(Error::RunIsLive(parent.row.id));
        }
        if self.0.workspace != Path::new(workspace) {
            let what = format!("worked in {workspace}, so it is rerun from there");
            return Err(parent.refusal(&what));
        }
        Ok(parent)
    }

    async fn define_rerun(
        &self,
        parent: &StoredRun,
        graph: &StoredGraph,
        mut team: Team,
        models: &[String],
    ) -> Result<Definition, Error> {
        let earlier = parent.origin();
        let mut origin = Origin {
            parent: parent.row.id.clone(),
            history: earlier.history,
            unmerged: earlier.unmerged,
            root: earlier.root,
            baseline: parent.open_baseline().await?,
            ..Origin::default()
        };
        let flow = match &parent.definition.flow {
            lone @ Flow::Agent { .. } => lone.clone(),
            _ => Flow::Team { goal: None },
        };
        let was_planned = earlier.keeps_a_plan || parent.definition.team.tasks.is_empty();
        if !origin.history.is_empty() {
            // The file's tasks are those of the run that was followed up.
            team.tasks.clear();
        }
        let has_no_work = team.goal.is_none() && team.tasks.is_empty() && team.backlog.is_empty();
        let earlier_goal = parent.definition.flow.subject();
        if was_planned && has_no_work {
            team.goal = earlier_goal.map(str::to_owned);
        }
        let overrides = Overrides::of(&team);
        Job(flow.clone()).check(&team)?;
        let is_to_plan = team.tasks.is_empty() && team.backlog.is_empty();
        if was_planned && is_to_plan && team.goal() == earlier_goal {
            let mut plan = graph.tasks.clone();
            plan.retain(|task| {
                let old = graph.progress.tasks.get(&task.id);
                old.is_none_or(|old| old.replaced_by.is_none())
            });
            team.replans = Some(team.most_replans());
            team.tasks = plan;
            origin.keeps_a_plan = true;
            origin.plan_note = plan_note(parent).or(earlier.plan_note);
        } else if !was_planned && !team.tasks.is_empty() {
            keep_added_tasks(parent, graph, &mut team, &mut origin);
        }
        if !models.is_empty() {
            team.model = models.to_vec();
        }
        let core = &self.0;
        let mut definition = core.define(team, flow).await?;
        core.settle_worktrees(&mut definition, &core.workspace)
            .await?;
        if !origin.history.is_empty() {
            definition.keep_default_check_of(&parent.definition);
        }
        definition.given.overrides = overrides;
        definition.origin = Some(origin);
        Ok(definition)
    }
}

/// Those that a coordinator added to the file's. One that replaced a task gives way to that task.
fn keep_added_tasks(parent: &StoredRun, graph: &StoredGraph, team: &mut Team, origin: &mut Origin) {
    let carried = parent.origin().added_tasks;
    let listed = parent.definition.team.tasks.iter().map(|task| &task.id);
    let listed: HashSet<&String> = listed.filter(|id| !carried.contains(id)).collect();
    let progress = &graph.progress.tasks;
    let mut heirs = HashSet::new();
    let mut known: HashSet<String> = team.tasks.iter().map(|task| task.id.clone()).collect();
    for task in &graph.tasks {
        let (id, old) = (&task.id, progress.get(&task.id));
        if listed.contains(id) || heirs.contains(id) {
            heirs.extend(old.and_then(|old| old.replaced_by.as_ref()));
        }
        let is_done = old.is_some_and(|old| old.status == TaskStatus::Done);
        if !is_done || listed.contains(id) || known.contains(id) {
            continue;
        }
        let fits = task.depends_on.iter().all(|need| known.contains(need));
        if fits && !heirs.contains(id) {
            known.insert(id.clone());
            origin.added_tasks.push(id.clone());
            team.tasks.push(task.clone());
        } else {
            let id = quoted(id);
            let warning = format!(
                "task {id}, which the coordinator had added, is left out, since it does not fit the file's tasks"
            );
            origin.warnings.push(warning);
        }
    }
}

fn plan_note(parent: &StoredRun) -> Option<String> {
    let mut decisions = parent.control.decided.values();
    let (_, approval) =
        decisions.find(|(kind, decision)| *kind == GateKind::Plan && decision.is_approval())?;
    approval.message.clone()
}

/// The agents' own are noted, so that the next rerun does not take this for a change of them.
fn use_only_the_teams_model(definition: &mut Definition) {
    let own_models = &mut definition.origin.get_or_insert_default().own_models;
    for agent in &mut definition.team.agents {
        own_models.insert(agent.name.clone(), std::mem::take(&mut agent.model));
    }
}

/// A lone agent's follow-up starts again from the same earlier conversation.
async fn inherited_conversation(parent: &StoredRun) -> Result<WriteBatch, Error> {
    let definition = &parent.definition;
    let (Flow::Agent { .. }, [task]) = (&definition.flow, &definition.team.tasks[..]) else {
        return Ok(WriteBatch::default());
    };
    let log = Log::conversation(&StepKey::main_graph().attempt(&task.id, 1));
    Ok(match parent.store.read(&log).await?.first() {
        Some(record @ ConversationRecord::Inherited(_)) => {
            WriteBatch::default().record(&log, 0, record)
        }
        _ => WriteBatch::default(),
    })
}
