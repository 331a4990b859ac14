//! Measurements taken in a process of their own, so that none inherits another's heap or tasks.

use std::{path::Path, process::Stdio};

use anyhow::{Context, Result, ensure};
use saga_bench_load::Measurement;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::database::Backend;

/// What a measuring process prints.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    #[serde(flatten)]
    pub measurement: Measurement,
    /// The most memory that the process had resident. Peers do not say.
    #[serde(default)]
    pub peak_mb: f64,
}

/// How long, and how often, to measure.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Effort {
    /// Seconds of warm-up.
    #[arg(long, default_value_t = 2.0)]
    pub warmup: f64,
    /// Seconds measured.
    #[arg(long, default_value_t = 8.0)]
    pub seconds: f64,
    /// How many runs each median is of.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pub repeats: u8,
}

impl Effort {
    /// One run of `program`, whose `arguments` are separated by spaces.
    pub async fn sample(self, program: &Path, arguments: &str, store: &str) -> Result<Sample> {
        let times = format!("--warmup {} --seconds {}", self.warmup, self.seconds);
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).args(times.split(' ')).args(["--store", store]);
        let output =
            command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?.wait_with_output().await?;
        ensure!(output.status.success(), "`{arguments}` failed");
        serde_json::from_slice(&output.stdout).context("the run printed no measurement")
    }

    /// One run of this SDK.
    pub async fn ours(self, arguments: &str, store: &str) -> Result<Sample> {
        self.sample(&std::env::current_exe()?, &format!("run {arguments}"), store).await
    }

    /// The median run of each of these on a fresh database. They take turns.
    pub async fn medians<const N: usize>(
        self,
        backend: Backend,
        runs: [&str; N],
    ) -> Result<[Measurement; N]> {
        let mut samples = runs.map(|_| Vec::new());
        for _ in 0..self.repeats {
            for (arguments, samples) in runs.iter().zip(&mut samples) {
                samples.push(backend.fresh(async |url| self.ours(arguments, url).await).await?);
            }
        }
        Ok(samples.map(|samples| median(&samples).measurement))
    }
}

/// The run with the middle rate.
pub fn median(samples: &[Sample]) -> Sample {
    let mut samples = samples.to_vec();
    samples.sort_by(|a, b| a.measurement.per_second.total_cmp(&b.measurement.per_second));
    samples[samples.len() / 2]
}
