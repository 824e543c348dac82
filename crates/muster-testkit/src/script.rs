use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use muster_model::{Fault, Model, ModelError, OnText, Reply, Request, Stop, Usage};

use crate::turn::Ending;
use crate::{Seen, Turn};

/// A model that is driven by a function. Clones share their requests.
#[derive(Clone)]
pub struct Script {
    respond: Arc<dyn Fn(&Seen) -> Turn + Send + Sync>,
    requests: Option<Arc<Mutex<Vec<Seen>>>>,
}

fn nth_or_last(turns: &[Turn], nth: usize) -> Turn {
    turns.get(nth).or(turns.last()).cloned().unwrap_or_default()
}

impl Script {
    /// Answers with whatever `brain` makes of each request.
    pub fn new(brain: impl Fn(&Seen) -> Turn + Send + Sync + 'static) -> Self {
        Self {
            respond: Arc::new(brain),
            requests: Some(Arc::default()),
        }
    }

    /// Answers by the conversation's length, so that the same request gets the same reply. The last one repeats.
    pub fn turns(turns: impl IntoIterator<Item = impl Into<Turn>>) -> Self {
        let turns: Vec<Turn> = turns.into_iter().map(Into::into).collect();
        Self::new(move |seen| nth_or_last(&turns, seen.turn))
    }

    /// Answers by the count of requests, over all conversations. The last one repeats.
    pub fn in_order(turns: impl IntoIterator<Item = impl Into<Turn>>) -> Self {
        let turns: Vec<Turn> = turns.into_iter().map(Into::into).collect();
        let count = AtomicUsize::new(0);
        Self::new(move |_| nth_or_last(&turns, count.fetch_add(1, Relaxed)))
    }

    /// Keeps no requests, for long runs.
    #[must_use]
    pub fn forgetful(self) -> Self {
        Self {
            requests: None,
            ..self
        }
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Seen> {
        self.requests.as_ref().map_or_else(Vec::new, |kept| {
            kept.lock().unwrap_or_else(PoisonError::into_inner).clone()
        })
    }

    pub(crate) async fn answer(&self, seen: Seen) -> Turn {
        let turn = (self.respond)(&seen);
        if let Some(kept) = &self.requests {
            kept.lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(seen);
        }
        if !turn.delay.is_zero() {
            tokio::time::sleep(turn.delay).await;
        }
        turn
    }
}

#[async_trait::async_trait]
impl Model for Script {
    async fn complete(
        &self,
        request: &Request<'_>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let seen = Seen::direct(request);
        let input = seen.input_tokens;
        let turn = self.answer(seen).await;
        let stop = match &turn.ending {
            Ending::Finished => Stop::Finished,
            Ending::Cut | Ending::Endless => Stop::Cut,
            Ending::Dropped => {
                let mut error = ModelError::new(Fault::Transient, "the stream broke");
                error.maybe_billed = true;
                return Err(error);
            }
            Ending::Refused {
                status,
                body,
                retry_after,
            } => {
                let mut error = ModelError::from_status(*status, &body.to_string());
                error.retry_after = *retry_after;
                return Err(error);
            }
        };
        on_text(&turn.text);
        let mut reply = Reply::text(&turn.text)
            .with_stop(stop)
            .with_usage(Usage::new(input, turn.written_tokens()));
        for (tool, arguments) in &turn.calls {
            reply = reply.with_call(tool, arguments);
        }
        Ok(reply)
    }
}
