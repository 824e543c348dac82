//! muster as an MCP server. It has no tool that decides a gate, raises a budget or replaces a run's
//! checks: those are a person's.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use muster::{Delivery, Engine, Job, Resume, Run, RunStatus, Team};
use muster_web::Shutdown;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::flags::{CheckFlags, RunFlags};
use crate::failure::{Failure, Outcome};

/// Hosts give up on a call after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);
const PAGE: usize = 100;

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    checks: CheckFlags,
}

impl Mcp {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_running(&self.flags.fleet)?.build()?;
        // A bad team is better reported now than at the first run.
        let _team = self.flags.load_team(&engine)?;
        let shutdown = Shutdown::default();
        let server = McpServer {
            shutdown: shutdown.clone(),
            engine,
            flags: self.flags,
            checks: self.checks,
            workspace: std::env::current_dir()?.canonicalize()?,
        };
        let serving = server.serve(rmcp::transport::stdio()).await;
        let service =
            serving.map_err(|error| Failure::usage(format!("no MCP client spoke: {error}")))?;
        let _ = service.waiting().await;
        shutdown.interrupt_all().await;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Deserialize, JsonSchema)]
struct GoalParams {
    /// What to achieve, in full: the team sees nothing of your conversation.
    goal: String,
    /// Commands that must succeed on the finished work, such as the test command. With none, nothing tests the result.
    #[serde(default)]
    checks: Vec<String>,
    /// Files that no agent may change, delete or add, as patterns like those of .gitignore.
    #[serde(default)]
    protect: Vec<String>,
    /// Give each task a git worktree and land the work on a new branch, so that the project's folder stays as it is.
    #[serde(default)]
    worktrees: bool,
}

#[derive(Deserialize, JsonSchema)]
struct DeliveryParams {
    /// The change to make.
    task: String,
    /// What must be true of the result.
    #[serde(default)]
    criteria: Vec<String>,
    /// Commands that must succeed, such as the test command.
    #[serde(default)]
    checks: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct DebateParams {
    topic: String,
    /// Default 3.
    rounds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct RunParams {
    run: String,
}

#[derive(Deserialize, JsonSchema)]
struct StatusParams {
    run: String,
    /// Wait up to this long, at most 50, for the run to pause or end.
    wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct EventsParams {
    run: String,
    /// The `seq` of the last event that you have.
    after: Option<u64>,
}

type Reply = Result<String, String>;

#[derive(Clone)]
struct McpServer {
    engine: Engine,
    flags: RunFlags,
    checks: CheckFlags,
    workspace: std::path::PathBuf,
    shutdown: Shutdown,
}

fn error_text(error: impl Into<Failure>) -> String {
    error.into().to_string()
}

#[tool_router]
impl McpServer {
    #[tool(
        description = "Start a team of agents on a goal in the project's folder. Returns a run id at once."
    )]
    async fn start_run(&self, Parameters(params): Parameters<GoalParams>) -> Reply {
        if params
            .protect
            .iter()
            .any(|pattern| pattern.starts_with('!'))
        {
            return Err(
                "a pattern that starts with `!` lifts a protection, which only a person can do"
                    .to_owned(),
            );
        }
        let asked = CheckFlags {
            checks: params.checks,
            protect: params.protect,
            ..CheckFlags::default()
        };
        let mut team = asked.add_to(self.team()?);
        if params.worktrees {
            team = team.worktrees();
        }
        self.start(team, Job::goal(params.goal)).await
    }

    #[tool(
        description = "Start a planned, reviewed and verified change on its own git branch. A person approves the plan and the result."
    )]
    async fn start_delivery(&self, Parameters(params): Parameters<DeliveryParams>) -> Reply {
        let mut delivery = Delivery::new(params.task);
        for criterion in params.criteria {
            delivery = delivery.criterion(criterion);
        }
        for check in params.checks {
            delivery = delivery.check(check);
        }
        self.start(self.team()?, Job::deliver(delivery)).await
    }

    #[tool(description = "Start a debate for and against a motion, with a judge's ruling.")]
    async fn start_debate(&self, Parameters(motion): Parameters<DebateParams>) -> Reply {
        let job = Job::debate(motion.topic, motion.rounds.unwrap_or(3));
        self.start(self.team()?, job).await
    }

    #[tool(
        description = "A run's status, tasks, checks, cost, risks, open gates and result.",
        annotations(read_only_hint = true)
    )]
    async fn run_status(
        &self,
        Parameters(StatusParams { run, wait_seconds }): Parameters<StatusParams>,
    ) -> Reply {
        let run = self.own_run_id(&run).await?;
        let wait = Duration::from_secs(wait_seconds.unwrap_or_default());
        let deadline = Instant::now() + wait.min(LONGEST_WAIT);
        while Instant::now() < deadline
            && self.engine.summary(&run).await.map_err(error_text)?.status == RunStatus::Running
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let report = self.engine.report(&run).await.map_err(error_text)?;
        let mut reply = json!(report);
        if !report.gates.is_empty() {
            reply["next"] = json!(format!(
                "Show the gates to the person. Only they can decide: `muster show {}` in a terminal says how.",
                report.run
            ));
        }
        Ok(reply.to_string())
    }

    #[tool(
        description = "The next 100 events of a run.",
        annotations(read_only_hint = true)
    )]
    async fn run_events(
        &self,
        Parameters(EventsParams { run, after }): Parameters<EventsParams>,
    ) -> Reply {
        let run = self.own_run_id(&run).await?;
        let events = self
            .engine
            .events(&run, after.unwrap_or_default())
            .await
            .map_err(error_text)?;
        Ok(json!(events[..events.len().min(PAGE)]).to_string())
    }

    #[tool(
        description = "The newest 100 runs.",
        annotations(read_only_hint = true)
    )]
    async fn list_runs(&self) -> Reply {
        let mut runs = self.engine.runs().await.map_err(error_text)?;
        runs.retain(|run| run.workspace == self.workspace);
        Ok(json!(runs[..runs.len().min(PAGE)]).to_string())
    }

    #[tool(description = "Go on with a run that was interrupted and has no open gate.")]
    async fn resume_run(&self, Parameters(RunParams { run }): Parameters<RunParams>) -> Reply {
        let run = self.own_run_id(&run).await?;
        if !self
            .engine
            .gates(&run)
            .await
            .map_err(error_text)?
            .is_empty()
        {
            return Err("the run has an open gate, which only a person can decide".to_owned());
        }
        let resumed = self.engine.resume(&run, Resume::default()).await;
        Ok(self.run_in_background(resumed.map_err(error_text)?))
    }
}

impl McpServer {
    /// The store also holds other projects, which are none of this client's business.
    async fn own_run_id(&self, run: &str) -> Reply {
        let found = self.engine.summary(run).await.map_err(error_text)?;
        if found.workspace == self.workspace {
            Ok(found.run)
        } else {
            Err("this folder has no such run".to_owned())
        }
    }

    fn team(&self) -> Result<Team, String> {
        let team = self.flags.load_team(&self.engine).map_err(error_text)?;
        Ok(self.checks.add_to(team))
    }

    async fn start(&self, team: Team, job: Job) -> Reply {
        let run = self.engine.start(team, job).await.map_err(error_text)?;
        Ok(self.run_in_background(run))
    }

    /// The run goes on for as long as this process does.
    fn run_in_background(&self, run: Run) -> String {
        let reply =
            json!({"run": run.id(), "next": "Call run_status with wait_seconds."}).to_string();
        self.shutdown.spawn(run, Run::finish);
        reply
    }
}

#[tool_handler(
    name = "muster",
    instructions = "Runs a team of agents in the background. Start a run, then poll run_status. Put any open gate to the person."
)]
impl ServerHandler for McpServer {}
