//! Takes a run from wherever it stands to its end, a pause or an interruption.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use muster_journal::{JournalError, Ownership};

use super::{Change, Context, Control, Ending, Standing};
use crate::flows::{self, Reason};
use crate::{Error, EventKind, Halt, Report, RunStatus};

/// `opening` moves the run to `running`.
pub(crate) async fn drive(
    run: Arc<Context>,
    ownership: Ownership,
    opening: Change,
) -> Result<Report, Error> {
    let driven = own(&run, ownership, opening).await;
    run.places.close(false).await;
    run.resources.end_servers().await;
    run.recorder.close();
    let advice = |error| {
        Error::Store(format!(
            "{error}. Run {} stopped, and all that it had stored is kept",
            run.id
        ))
    };
    driven.map_err(advice)?;
    run.engine.report(&run.id).await
}

async fn own(
    run: &Arc<Context>,
    mut ownership: Ownership,
    mut opening: Change,
) -> Result<(), JournalError> {
    let (journal, absorb) = (&*run.engine.journal, |event: &EventKind| run.absorb(event));
    loop {
        if !commit_status(run, opening).await? {
            return Ok(());
        }
        let (status, ending, decisions) = tokio::select! {
            biased;
            stopped = work(run) => stopped?,
            error = run.keep_asking() => return Err(error),
            error = run.recorder.keep_writing(&absorb) => return Err(error),
        };
        let closing = ending.map_or_else(Change::default, |e| {
            Change::default().entry("control/ending", run.epoch, &Control::Ended(e))
        });
        let is_stored = commit_status(run, closing.status(&["running"], status)).await?;
        drop(ownership);
        // Whoever decided a gate while this process was leaving saw a live owner, and left the run to it.
        if !is_stored
            || status != RunStatus::Paused
            || Standing::read(journal, &run.id).await?.decided.len() == decisions
        {
            return Ok(());
        }
        // On a fleet, it is the workflow that keeps a second conductor out.
        let claimed = if matches!(run.seat, crate::cluster::Seat::Alone) {
            journal.claim(&run.id).await?
        } else {
            Some(Box::new(()) as Ownership)
        };
        let Some(claimed) = claimed else {
            return Ok(());
        };
        // Another owner may have come and gone, and then this process's picture of the run is stale.
        let news = journal
            .events(&run.id, run.recorder.published(), u32::MAX)
            .await?;
        if news
            .iter()
            .any(|row| matches!(super::decode(&row.body), Ok(EventKind::Run { .. })))
        {
            return Ok(());
        }
        (ownership, opening) = (
            claimed,
            Change::default().status(&["paused"], RunStatus::Running),
        );
    }
}

/// Gives false where the run was cancelled from outside, which no status may replace.
async fn commit_status(run: &Context, change: Change) -> Result<bool, JournalError> {
    let absorb = |event: &EventKind| run.absorb(event);
    run.recorder.record(change);
    match run.recorder.commit(&absorb).await {
        Err(JournalError::Conflict) => run.recorder.catch_up(&absorb).await.map(|()| false),
        committed => committed.map(|()| true),
    }
}

/// The new status, the ending if it is one, and how many decisions the flow has seen.
async fn work(run: &Arc<Context>) -> Result<(RunStatus, Option<Ending>, usize), JournalError> {
    let failure = |error: String| {
        Some(Ending {
            error: Some(error),
            ..Ending::default()
        })
    };
    let mut decisions = 0;
    let (status, ending) = tokio::select! {
        biased;
        () = run.until(|gates| gates.standing.cancelled.is_some()) => {
            (RunStatus::Cancelled, run.gates.borrow().standing.cancelled.clone().and_then(failure))
        }
        () = run.interrupt.notified() => (RunStatus::Interrupted, None),
        result = replay_until_settled(run, &mut decisions) => match result.map_err(|halt| halt.0) {
            Ok(ending) if ending.error.is_none() => (RunStatus::Done, Some(ending)),
            Ok(ending) => (RunStatus::Failed, Some(ending)),
            Err(Reason::Paused | Reason::Stalled | Reason::HandedBack(_)) => (RunStatus::Paused, None),
            Err(Reason::Failed(error)) => (RunStatus::Failed, failure(error)),
            Err(Reason::Cancelled(why)) => (RunStatus::Cancelled, failure(why)),
            Err(Reason::Store(error)) => return Err(error),
        },
    };
    run.places.close(status.has_ended()).await;
    run.check_tripwire();
    run.recorder.flush().await;
    Ok((status, ending, decisions))
}

async fn replay_until_settled(run: &Arc<Context>, decisions: &mut usize) -> Result<Ending, Halt> {
    loop {
        *decisions = run.decisions();
        let flow = AssertUnwindSafe(flows::run(run.clone())).catch_unwind();
        let result = flow
            .await
            .unwrap_or_else(|_| Err(Halt::failed("the flow panicked")));
        if !result.as_ref().is_err_and(Halt::is_pause) {
            return result;
        }
        // The next pass reads the journal.
        run.recorder.flush().await;
        run.until(|gates| gates.standing.decided.len() > *decisions || gates.to_ask.is_empty())
            .await;
        if run.decisions() == *decisions {
            return result;
        }
    }
}
