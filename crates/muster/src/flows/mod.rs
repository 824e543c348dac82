//! Flows: short async functions over [`Steps`]. None has resume code, because each step is stored.

mod asking;
mod debate;
mod deliver;
mod goal;
mod graph_step;
mod plan;
mod review;
mod roleplay;
mod rounds;
mod run_folder;
mod steps;

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use muster_tools::Effect;

pub use self::asking::{Answer, Verdict};
pub use self::graph_step::Graph;
pub use self::run_folder::{Commit, RunFolder};
pub(crate) use self::steps::FlowServices;
pub use self::steps::Steps;
use crate::store::records::Ending;
use crate::team::{Delivery, Flow};
use crate::types::Halt;

pub(crate) type CustomFlow =
    Box<dyn Fn(Steps, String) -> BoxFuture<'static, Result<String, Halt>> + Send + Sync>;

/// Runs a flow from its first line.
pub(crate) async fn run(
    flow: &Flow,
    custom: &HashMap<String, CustomFlow>,
    steps: &Steps,
) -> Result<Ending, Halt> {
    for warning in &steps.services.origin.warnings {
        steps.services.risks.record(warning);
    }
    let output = match flow {
        Flow::Team { goal } => return goal::run(steps, goal.as_deref()).await,
        Flow::Agent { .. } => return goal::run(steps, None).await,
        Flow::Plan { goal } => {
            plan::as_team_file(steps, goal.as_deref().unwrap_or_default()).await?
        }
        Flow::Deliver(delivery) => {
            let delivered = deliver::deliver(steps, &order_of(delivery)).await?;
            return Ok(Ending {
                checks: delivered.checks,
                files_changed: delivered.commit.files_changed,
                ..Ending::with_output(delivered.summary)
            });
        }
        Flow::Debate { topic, rounds } => debate::debate(steps, topic, *rounds).await?,
        Flow::Roleplay { goal } => roleplay::roleplay(steps, goal).await?,
        Flow::Custom { name, input } => {
            let flow = custom
                .get(name)
                .ok_or_else(|| Halt::failed(format!("there is no flow `{name}`")))?;
            let start = steps.services.verifier.start().await?;
            let output = flow(steps.clone(), input.clone()).await?;
            return goal::conclude(steps, &start, None, Ending::with_output(output)).await;
        }
    };
    Ok(Ending::with_output(output))
}

fn order_of(delivery: &Delivery) -> deliver::Order<'_> {
    deliver::Order {
        task: &delivery.task,
        criteria: &delivery.criteria,
        checks: &delivery.checks,
        plan_rounds: delivery.plan_rounds,
        verify_rounds: delivery.verify_rounds,
        is_unattended: delivery.is_unattended,
    }
}
