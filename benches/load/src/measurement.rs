//! The result of a run.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// Throughput and latency over the measured window. Displays as one line of JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// Sagas finished a second.
    pub per_second: f64,
    /// The median time from starting a saga to learning its outcome.
    pub p50_ms: f64,
    /// The 99th percentile of that time.
    pub p99_ms: f64,
    /// Sagas finished within the window.
    pub completed: u64,
}

impl Measurement {
    pub(crate) fn new(nanoseconds: &Histogram<u64>, window: Duration) -> Self {
        let milliseconds = |quantile| nanoseconds.value_at_quantile(quantile) as f64 / 1e6;
        Self {
            per_second: nanoseconds.len() as f64 / window.as_secs_f64(),
            p50_ms: milliseconds(0.5),
            p99_ms: milliseconds(0.99),
            completed: nanoseconds.len(),
        }
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
