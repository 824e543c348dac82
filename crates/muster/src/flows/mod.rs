//! Flows: short async functions over three keyed steps. None has resume code, because each step is stored.

mod cast;
mod debate;
mod deliver;
mod plan;
mod roleplay;
mod steps;
mod team;

use std::sync::Arc;

pub(crate) use self::cast::{cast, only_reads, players};
pub use self::deliver::Papers;
pub(crate) use self::steps::Reason;
pub use self::steps::{Answer, Halt, Steps};
use crate::job::Flow;
use crate::run::{Context, Ending};

/// The form of answer that a flow asks for. It is data, so that a worker can be told it.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    Plan,
    /// Named by the first of the verdicts.
    Verdict(String),
}

impl Form {
    pub fn expect<'a>(&self, run: &'a Context) -> crate::agent::Expect<'a> {
        match self {
            Self::Plan => plan::expect(run),
            Self::Verdict(first) => deliver::expect_verdict(first),
        }
    }
}

pub(crate) async fn run(run: Arc<Context>) -> Result<Ending, Halt> {
    let steps = &Steps { run: run.clone() };
    match &run.flow {
        Flow::Team { goal } => team::run(steps, goal.as_deref()).await,
        Flow::Plan { goal } => team::plan_only(steps, goal.as_deref().unwrap_or_default()).await,
        Flow::Agent { .. } => team::run(steps, None).await,
        Flow::Deliver(delivery) => deliver::deliver(steps, delivery).await.map(Ending::from),
        Flow::Debate { topic, rounds } => debate::debate(steps, topic, *rounds)
            .await
            .map(Ending::from),
        Flow::Roleplay { goal } => roleplay::roleplay(steps, goal).await.map(Ending::from),
        Flow::Custom { name, input } => {
            let flow = run
                .engine
                .flows
                .get(name)
                .ok_or_else(|| Halt::failed(format!("there is no flow `{name}`")))?;
            flow(steps.clone(), input.clone()).await.map(Ending::from)
        }
    }
}
