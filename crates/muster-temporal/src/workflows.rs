//! The two workflows. Their histories are replayed, so a change to the order of their steps needs `ctx.patched`.

use std::time::Duration;

use muster::RunStatus;
use muster::cluster::{Order, Progress};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext, WorkflowResult,
};

use crate::activities::Activities;

/// A worker that is silent for this long is given up for dead.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_ACTIVITY: Duration = Duration::from_secs(30 * 24 * 3600);

/// Conductors mostly wait, so they have a queue of their own and take no conversation's slot.
pub(crate) fn conductors_of(queue: &str) -> String {
    format!("{queue}-conductors")
}

fn until_it_succeeds(queue: Option<String>) -> ActivityOptions {
    ActivityOptions::with_start_to_close_timeout(LONGEST_ACTIVITY)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(
            RetryPolicy::builder()
                .maximum_interval(Duration::from_secs(5))
                .build(),
        )
        .maybe_task_queue(queue)
        .build()
}

#[workflow]
#[derive(Default)]
pub struct RunWorkflow {
    is_woken: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "muster.run")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, run: String) -> WorkflowResult<()> {
        ctx.state_mut(|state| state.is_woken = false);
        let options = until_it_succeeds(Some(conductors_of(ctx.task_queue())));
        let status: RunStatus = ctx
            .execute_activity(Activities::conduct, run.clone(), options)
            .await?;
        if status == RunStatus::Paused {
            ctx.wait_condition(|state| state.is_woken).await?;
        }
        if !status.has_ended() || ctx.state(|state| state.is_woken) {
            ctx.continue_as_new(run, ContinueAsNewOptions::default())?;
        }
        Ok(())
    }

    /// A gate was decided, or the run was resumed or cancelled. The journal says which.
    #[signal(name = "wake")]
    pub fn wake(&mut self, _ctx: &mut SyncWorkflowContext<Self>, _nothing: ()) {
        self.is_woken = true;
    }
}

#[workflow]
#[derive(Default)]
pub struct ConversationWorkflow;

#[workflow_methods]
impl ConversationWorkflow {
    #[run(name = "muster.conversation")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, order: Order) -> WorkflowResult<Progress> {
        Ok(ctx
            .execute_activity(Activities::perform, order, until_it_succeeds(None))
            .await?)
    }
}
