//! A circuit breaker: while a service fails for many sagas, only probes reach it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// It opens once this many sagas have failed, with no answer for any in between.
const SAGAS_TO_OPEN: u32 = 10;
const FAILURES_TO_REOPEN: u32 = 3;
const FIRST_PROBE: Duration = Duration::from_secs(1);
/// A saga that was let through as a probe may turn out to make no call. Another follows after this.
const UNSENT_PROBE: Duration = Duration::from_millis(250);
const SLOWEST_PROBES: Duration = Duration::from_secs(30);
/// Each second, the rate of a recovery grows by this part of itself, but by no more than the limit.
const GROWTH: f64 = 0.25;
const MAX_GROWTH: f64 = 100.0;
/// A recovery is over once its rate has held nothing back for this long.
const CALM: Duration = Duration::from_secs(10);
/// Timers are late by a little, which must not lower the rate.
const SLACK: Duration = Duration::from_millis(20);

pub(super) struct Breaker(Mutex<State>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Passed {
    Normally,
    AsProbe,
}

enum State {
    Closed { failures: u32 },
    Open { next_probe: Instant, interval: Duration },
    Recovering { per_second: f64, next: Instant, held_back_at: Instant, failures: u32 },
}

impl Breaker {
    pub fn new() -> Self {
        Self(Mutex::new(State::Closed { failures: 0 }))
    }

    pub fn is_open(&self) -> bool {
        matches!(*self.0.lock(), State::Open { .. })
    }

    pub fn open(&self) {
        *self.0.lock() = State::opened();
    }

    /// About how many attempts may pass now.
    pub fn room(&self) -> usize {
        match *self.0.lock() {
            State::Closed { .. } => usize::MAX,
            State::Open { .. } => 0,
            State::Recovering { per_second, .. } => (per_second * SLACK.as_secs_f64()) as usize,
        }
    }

    /// Lets one attempt through, or says when to ask again.
    pub fn pass(&self) -> Result<Passed, Instant> {
        let state = &mut *self.0.lock();
        let now = Instant::now();
        match state {
            State::Closed { .. } => {}
            State::Open { next_probe, .. } if now < *next_probe => return Err(*next_probe),
            State::Open { next_probe, .. } => {
                *next_probe = now + UNSENT_PROBE;
                return Ok(Passed::AsProbe);
            }
            State::Recovering { held_back_at, .. } if now - *held_back_at > CALM => {
                *state = State::Closed { failures: 0 };
            }
            State::Recovering { next, held_back_at, .. } if now < *next => {
                *held_back_at = now;
                return Err(*next);
            }
            State::Recovering { per_second, next, .. } => {
                let earliest = now.checked_sub(SLACK).unwrap_or(now);
                *next = earliest.max(*next) + Duration::from_secs(1).div_f64(*per_second);
            }
        }
        Ok(Passed::Normally)
    }

    /// A probe is being sent.
    pub fn record_probe(&self) {
        if let State::Open { next_probe, interval } = &mut *self.0.lock() {
            *interval = SLOWEST_PROBES.min(*interval * 2);
            *next_probe = Instant::now() + *interval;
        }
    }

    /// The service has answered, even if with a refusal. Returns whether it was open.
    pub fn record_answer(&self) -> bool {
        let state = &mut *self.0.lock();
        match state {
            State::Closed { failures } => *failures = 0,
            State::Recovering { per_second, failures, .. } => {
                *per_second += GROWTH.min(MAX_GROWTH / *per_second);
                *failures = 0;
            }
            State::Open { .. } => {
                let now = Instant::now();
                *state = State::Recovering {
                    per_second: 1.0,
                    next: now,
                    held_back_at: now,
                    failures: 0,
                };
                return true;
            }
        }
        false
    }

    /// Only a step's first failure counts towards opening, so that a few sagas which always fail
    /// cannot stop the others.
    pub fn record_failure(&self, is_first: bool) {
        let state = &mut *self.0.lock();
        let (failures, limit) = match state {
            State::Closed { failures } => (failures, SAGAS_TO_OPEN),
            State::Recovering { failures, .. } => (failures, FAILURES_TO_REOPEN),
            State::Open { .. } => return,
        };
        *failures += u32::from(is_first);
        if *failures >= limit {
            *state = State::opened();
        }
    }
}

impl State {
    fn opened() -> Self {
        Self::Open { next_probe: Instant::now() + FIRST_PROBE, interval: FIRST_PROBE }
    }
}
