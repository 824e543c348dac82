//! The gate between two rounds of a flow.

use super::Steps;
use crate::types::text::excerpt;
use crate::types::{GateKind, Halt};

const SHOWN_BYTES: usize = 4000;

/// With `approve: [rounds]`, a person decides whether the round after `ended` starts.
pub(super) async fn between_rounds(
    steps: &Steps,
    key: &str,
    ended: u32,
    result: &str,
) -> Result<(), Halt> {
    if !steps.team().approves("rounds") {
        return Ok(());
    }
    let prompt = format!(
        "Round {ended} is over:\n\n{}\n\nStart the next?",
        excerpt(result, SHOWN_BYTES)
    );
    let key = format!("{key}/after/{ended}");
    let decision = steps.gate(&key, GateKind::Round, prompt).await?;
    if let Some(message) = &decision.message {
        steps.tell(&key, message);
    }
    if !decision.is_approval() {
        return Err(Halt::cancelled(format!("round {} was rejected", ended + 1)));
    }
    Ok(())
}
