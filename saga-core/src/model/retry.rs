//! Retry policies and their backoff.

use std::time::Duration;

use super::random;

/// The factor is kept in thousandths, so that policies can be compared.
const PER_MILLE: f64 = 1000.0;

/// How often a step is tried, and how long it waits between tries.
///
/// The wait grows by a [`factor`](Self::factor) from [`first_delay`](Self::first_delay) up to
/// [`max_delay`](Self::max_delay), and a random part of up to half is taken off each. The default
/// makes 60 attempts, doubling from 100 ms up to 5 minutes apart, which lasts about three hours.
///
/// ```
/// use std::time::Duration;
///
/// let two_days = saga_core::RetryPolicy::lasting(Duration::from_hours(48)).factor(1.5);
/// assert!(two_days.delay_after(1) <= Some(Duration::from_millis(100)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct RetryPolicy {
    attempts: u32,
    lasting: Duration,
    first_delay: Duration,
    max_delay: Duration,
    factor: u32,
}

impl RetryPolicy {
    /// At most `attempts` tries, the first included, with the default delays.
    pub const fn attempts(attempts: u32) -> Self {
        Self {
            attempts,
            lasting: Duration::MAX,
            first_delay: Duration::from_millis(100),
            max_delay: Duration::from_secs(300),
            factor: 2 * PER_MILLE as u32,
        }
    }

    /// Any number of tries, of which the last comes this long after the first that failed.
    ///
    /// The time in which a saga waits for its turn at a service does not count.
    pub const fn lasting(duration: Duration) -> Self {
        Self { lasting: duration, ..Self::attempts(u32::MAX) }
    }

    /// The wait before the second try. It raises a shorter [`max_delay`](Self::max_delay).
    pub const fn first_delay(mut self, delay: Duration) -> Self {
        self.first_delay = delay;
        if self.max_delay.as_nanos() < delay.as_nanos() {
            self.max_delay = delay;
        }
        self
    }

    /// The longest wait between two tries.
    pub const fn max_delay(mut self, delay: Duration) -> Self {
        self.max_delay = delay;
        self
    }

    /// How many times longer each wait is than the one before. 2 by default, and at least 1.
    pub const fn factor(mut self, factor: f64) -> Self {
        self.factor = (factor.max(1.0) * PER_MILLE).round() as u32;
        self
    }

    /// The wait after the `failures`-th failure, or `None` when the tries are spent.
    pub fn delay_after(self, failures: u32) -> Option<Duration> {
        self.next_delay(failures, Duration::ZERO, Duration::ZERO)
    }

    /// The same for a step that has been `failing_for` a while, and must wait `at_least` so long.
    pub(crate) fn next_delay(
        self,
        failures: u32,
        failing_for: Duration,
        at_least: Duration,
    ) -> Option<Duration> {
        let growth = (f64::from(self.factor) / PER_MILLE).powf(failures.saturating_sub(1).into());
        let grown = self.first_delay.as_secs_f64() * growth.min(f64::MAX);
        let half =
            Duration::try_from_secs_f64(grown).unwrap_or(Duration::MAX).min(self.max_delay) / 2;
        let backoff = half + half / 1024 * random::within(0..=1024);
        let left = self.lasting.saturating_sub(failing_for);
        let has_budget = failures < self.attempts && at_least < left;
        has_budget.then(|| backoff.min(left).max(no_sooner_than(at_least)))
    }
}

/// Adds up to a tenth, so that sagas which were all told the same wait do not return at once.
pub(crate) fn no_sooner_than(wait: Duration) -> Duration {
    if wait.is_zero() {
        return wait;
    }
    // The clock drops fractions of a millisecond, both from the wait and from its start.
    let margin = Duration::from_millis(2);
    wait.saturating_add(margin + wait / 10_240 * random::within(0..=1024))
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self::attempts(60)
    }
}
