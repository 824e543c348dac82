//! muster as an MCP server. It has no tool that decides a gate or raises a budget: those are a person's.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use muster::{Delivery, Engine, Job, Resume, Run, RunStatus};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::start::Terms;
use crate::failure::{Failure, Outcome};

/// Hosts give up on a call after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);
const PAGE: usize = 100;

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    terms: Terms,
}

impl Mcp {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::owning(self.terms.temporal.as_deref())?.build()?;
        self.terms.load(&engine)?;
        let host = Host {
            engine,
            terms: self.terms,
            workspace: std::env::current_dir()?.canonicalize()?,
        };
        let serving = host.serve(rmcp::transport::stdio()).await;
        let _ = serving
            .map_err(|error| Failure::usage(format!("no MCP client spoke: {error}")))?
            .waiting()
            .await;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Goal {
    /// What to achieve, in full: the team sees nothing of your conversation.
    goal: String,
}

#[derive(Deserialize, JsonSchema)]
struct Change {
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
struct Motion {
    topic: String,
    /// Default 3.
    rounds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    run: String,
}

#[derive(Deserialize, JsonSchema)]
struct Status {
    run: String,
    /// Wait up to this long, at most 50, for the run to pause or end.
    wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    run: String,
    /// The `seq` of the last event that you have.
    after: Option<u64>,
}

type Reply = Result<String, String>;

#[derive(Clone)]
struct Host {
    engine: Engine,
    terms: Terms,
    workspace: std::path::PathBuf,
}

fn failed(error: muster::Error) -> String {
    Failure::from(error).to_string()
}

#[tool_router]
impl Host {
    #[tool(
        description = "Start a team of agents on a goal in the project's folder. Returns a run id at once."
    )]
    async fn start_run(&self, Parameters(Goal { goal }): Parameters<Goal>) -> Reply {
        self.start(Job::goal(goal)).await
    }

    #[tool(
        description = "Start a planned, reviewed and verified change on its own git branch. A person approves the plan and the result."
    )]
    async fn start_delivery(&self, Parameters(change): Parameters<Change>) -> Reply {
        let delivery = change
            .criteria
            .into_iter()
            .fold(Delivery::new(change.task), Delivery::criterion);
        self.start(Job::deliver(
            change.checks.into_iter().fold(delivery, Delivery::check),
        ))
        .await
    }

    #[tool(description = "Start a debate for and against a motion, with a judge's ruling.")]
    async fn start_debate(&self, Parameters(motion): Parameters<Motion>) -> Reply {
        self.start(Job::debate(motion.topic, motion.rounds.unwrap_or(3)))
            .await
    }

    #[tool(
        description = "A run's status, tasks, cost, risks, open gates and result.",
        annotations(read_only_hint = true)
    )]
    async fn run_status(
        &self,
        Parameters(Status { run, wait_seconds }): Parameters<Status>,
    ) -> Reply {
        let run = self.ours(&run).await?;
        let deadline = Instant::now()
            + Duration::from_secs(wait_seconds.unwrap_or_default()).min(LONGEST_WAIT);
        while Instant::now() < deadline
            && self.engine.summary(&run).await.map_err(failed)?.status == RunStatus::Running
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let report = self.engine.report(&run).await.map_err(failed)?;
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
    async fn run_events(&self, Parameters(Page { run, after }): Parameters<Page>) -> Reply {
        let run = self.ours(&run).await?;
        let events = self
            .engine
            .events(&run, after.unwrap_or_default())
            .await
            .map_err(failed)?;
        Ok(json!(events[..events.len().min(PAGE)]).to_string())
    }

    #[tool(
        description = "The newest 100 runs.",
        annotations(read_only_hint = true)
    )]
    async fn list_runs(&self) -> Reply {
        let mut runs = self.engine.runs().await.map_err(failed)?;
        runs.retain(|run| run.workspace == self.workspace);
        Ok(json!(runs[..runs.len().min(PAGE)]).to_string())
    }

    #[tool(description = "Go on with a run that was interrupted and has no open gate.")]
    async fn resume_run(&self, Parameters(Which { run }): Parameters<Which>) -> Reply {
        let run = self.ours(&run).await?;
        if !self.engine.gates(&run).await.map_err(failed)?.is_empty() {
            return Err("the run has an open gate, which only a person can decide".to_owned());
        }
        Ok(set_off(
            self.engine
                .resume(&run, Resume::default())
                .await
                .map_err(failed)?,
        ))
    }
}

impl Host {
    /// The store also holds other projects, which are none of this client's business.
    async fn ours(&self, run: &str) -> Reply {
        let found = self.engine.summary(run).await.map_err(failed)?;
        if found.workspace == self.workspace {
            Ok(found.run)
        } else {
            Err("this folder has no such run".to_owned())
        }
    }

    async fn start(&self, job: Job) -> Reply {
        let team = self.terms.load(&self.engine).map_err(failed)?;
        Ok(set_off(self.engine.start(team, job).await.map_err(failed)?))
    }
}

/// The run goes on for as long as this process does.
fn set_off(run: Run) -> String {
    let reply = json!({"run": run.id(), "next": "Call run_status with wait_seconds."}).to_string();
    tokio::spawn(run.finish());
    reply
}

#[tool_handler(
    name = "muster",
    instructions = "Runs a team of agents in the background. Start a run, then poll run_status. Put any open gate to the person."
)]
impl ServerHandler for Host {}
