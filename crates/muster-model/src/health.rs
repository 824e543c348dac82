//! What the calls of one run know together about their providers: which are down, and which asked for a pause.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::{Endpoint, Fault, ModelError, lock};

/// How often one call is tried on one model.
pub const TRIES: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const BREAKER_OPEN_FOR: Duration = Duration::from_secs(60);
/// Told to wait longer than this, a call gives the model up rather than look hung.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// Breakers for models and a shared pause for providers.
#[derive(Debug, Default)]
pub struct Health {
    paused_until: Mutex<HashMap<String, Instant>>,
    broken: Mutex<HashMap<String, (Instant, ModelError)>>,
}

impl Health {
    /// Waits until the endpoint's provider may be called.
    pub async fn ready(&self, endpoint: &Endpoint) {
        loop {
            let until = lock(&self.paused_until).get(endpoint.provider()).copied();
            match until.filter(|until| *until > Instant::now()) {
                // Spread out, so that all who waited do not call at the same moment.
                Some(until) => {
                    tokio::time::sleep_until(until + FIRST_WAIT.mul_f64(fastrand::f64() / 2.0))
                        .await
                }
                None => return,
            }
        }
    }

    /// Why the model's breaker is open, if it is.
    pub fn broken(&self, endpoint: &Endpoint) -> Option<ModelError> {
        lock(&self.broken)
            .get(&endpoint.id)
            .filter(|(until, _)| *until > Instant::now())
            .map(|(_, why)| why.clone())
    }

    /// Notes that a call's try number `tried` failed. Gives the wait before the next, or opens the breaker.
    pub fn failed(&self, endpoint: &Endpoint, error: &ModelError, tried: u32) -> Option<Duration> {
        let backoff = FIRST_WAIT * 2_u32.pow(tried.clamp(1, TRIES) - 1);
        let wait = error
            .retry_after
            .unwrap_or_else(|| backoff.mul_f64(1.0 - fastrand::f64() / 4.0));
        if error.fault == Fault::RateLimit && wait <= LONGEST_WAIT {
            let until = Instant::now() + wait;
            let mut pauses = lock(&self.paused_until);
            let pause_end = pauses
                .entry(endpoint.provider().to_owned())
                .or_insert(until);
            *pause_end = until.max(*pause_end);
        }
        if matches!(error.fault, Fault::Transient | Fault::RateLimit)
            && tried < TRIES
            && wait <= LONGEST_WAIT
        {
            return Some(wait);
        }
        lock(&self.broken).insert(
            endpoint.id.clone(),
            (Instant::now() + BREAKER_OPEN_FOR, error.clone()),
        );
        None
    }

    /// Closes every breaker, because a person said to try again.
    pub fn reset(&self) {
        lock(&self.broken).clear();
    }
}
