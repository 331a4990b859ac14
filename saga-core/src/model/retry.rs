//! Retry policies and their backoff.

use std::time::Duration;

use super::random;

/// How often a step is tried, and how long it waits between tries.
///
/// The wait doubles from [`first_delay`](Self::first_delay) up to [`max_delay`](Self::max_delay),
/// and a random part of up to half is taken off each. The default makes 60 attempts, from 100 ms
/// up to 5 minutes apart, which lasts about three hours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct RetryPolicy {
    attempts: u32,
    first_delay: Duration,
    max_delay: Duration,
}

impl RetryPolicy {
    /// At most `attempts` tries, the first included, with the default delays.
    pub const fn attempts(attempts: u32) -> Self {
        Self {
            attempts,
            first_delay: Duration::from_millis(100),
            max_delay: Duration::from_secs(300),
        }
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

    /// The wait after the `failures`-th failure, or `None` when the tries are spent.
    pub fn delay_after(self, failures: u32) -> Option<Duration> {
        let doubled = self.first_delay.saturating_mul(1 << failures.saturating_sub(1).min(31));
        let half = doubled.min(self.max_delay) / 2;
        (failures < self.attempts).then(|| half + half / 1024 * random::within(0..=1024))
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self::attempts(60)
    }
}
