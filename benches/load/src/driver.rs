//! The closed loop: each lane starts a saga as soon as its last one has finished.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::{Args, Measurement};

/// How long past its time a phase may run before the engine counts as stuck.
const PATIENCE: Duration = Duration::from_secs(120);
const SIGNIFICANT_DIGITS: u8 = 3;

#[derive(Default)]
struct Progress {
    started: AtomicU64,
    finished: AtomicU64,
    measuring: AtomicBool,
    over: AtomicBool,
}

/// Keeps `args.in_flight` sagas running through the warm-up and the measured window.
///
/// `saga` is given a number unique to the run. It starts one saga, awaits it and checks the result.
///
/// Each of the two phases runs on until the count of finished sagas reaches the next multiple of
/// those in flight. Some engines finish them in waves, and a fixed window would count too few or
/// too many.
///
/// # Errors
///
/// The first saga that fails, panics or gets stuck fails the run, even outside the window.
pub async fn drive<F, Fut>(args: &Args, saga: F) -> Result<Measurement>
where
    F: Fn(u64) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<()>> + Send + 'static,
{
    let progress = Arc::new(Progress::default());
    let saga = Arc::new(saga);
    let lanes = (0..args.in_flight.get()).map(|_| lane(progress.clone(), saga.clone())).collect();
    let run = async { tokio::try_join!(time_phases(args, &progress), merge(lanes)) };
    let limit = args.warmup.saturating_add(args.seconds).saturating_add(PATIENCE);
    let (window, latencies) = timeout(limit, run).await.context("some sagas never finished")??;
    Ok(Measurement::new(&latencies, window))
}

async fn lane<Fut>(progress: Arc<Progress>, saga: Arc<impl Fn(u64) -> Fut>) -> Result<Vec<u64>>
where
    Fut: Future<Output = Result<()>>,
{
    // A histogram for each lane would take more memory than the engine does.
    let mut latencies = Vec::new();
    while !progress.over.load(Relaxed) {
        let number = progress.started.fetch_add(1, Relaxed);
        let began = Instant::now();
        saga(number).await.with_context(|| format!("saga {number}"))?;
        if progress.measuring.load(Relaxed) {
            latencies.push(began.elapsed().as_nanos().try_into()?);
        }
        progress.finished.fetch_add(1, Relaxed);
        // A saga that never waits would otherwise starve the other lanes and the clock.
        tokio::task::coop::consume_budget().await;
    }
    Ok(latencies)
}

async fn merge(mut lanes: JoinSet<Result<Vec<u64>>>) -> Result<Histogram<u64>> {
    let mut latencies = Histogram::new(SIGNIFICANT_DIGITS)?;
    while let Some(lane) = lanes.join_next().await {
        lane??.into_iter().try_for_each(|nanoseconds| latencies.record(nanoseconds))?;
    }
    Ok(latencies)
}

/// Returns how long the measured window really was.
async fn time_phases(args: &Args, progress: &Progress) -> Result<Duration> {
    let in_flight = u64::from(args.in_flight.get());
    let phase = async |length| {
        sleep(length).await;
        let wave_end = (progress.finished.load(Relaxed) + 1).next_multiple_of(in_flight);
        while progress.finished.load(Relaxed) < wave_end {
            sleep(Duration::from_millis(1)).await;
        }
    };
    phase(args.warmup).await;
    let began = Instant::now();
    progress.measuring.store(true, Relaxed);
    phase(args.seconds).await;
    progress.measuring.store(false, Relaxed);
    progress.over.store(true, Relaxed);
    Ok(began.elapsed())
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;

    use anyhow::ensure;

    use super::*;
    use crate::Store;

    const TEN_IN_FLIGHT: Args = Args {
        store: Store::Memory,
        in_flight: NonZeroU32::new(10).unwrap(),
        compensating: false,
        warmup: Duration::from_secs(2),
        seconds: Duration::from_secs(8),
    };

    async fn take(milliseconds: u64) -> Result<()> {
        sleep(Duration::from_millis(milliseconds)).await;
        Ok(())
    }

    fn assert_near(actual: f64, expected: f64) {
        assert!((actual / expected - 1.0).abs() < 0.01, "{actual} is not near {expected}");
    }

    #[tokio::test(start_paused = true)]
    async fn warm_up_is_not_measured() -> Result<()> {
        let slow_at_first = |number| take(if number < 10 { 1500 } else { 20 });
        let measured = drive(&TEN_IN_FLIGHT, slow_at_first).await?;
        assert_near(measured.per_second, 500.0);
        assert_near(measured.p99_ms, 20.0);
        Ok(())
    }

    #[tokio::test(start_paused = true)]
    async fn slow_waves_are_counted_whole() -> Result<()> {
        assert_near(drive(&TEN_IN_FLIGHT, |_| take(5_000)).await?.per_second, 2.0);
        assert_near(drive(&TEN_IN_FLIGHT, |_| take(20_000)).await?.per_second, 0.5);
        Ok(())
    }

    #[tokio::test(start_paused = true)]
    async fn one_wrong_saga_fails_the_run() {
        let one_wrong = |number| async move {
            ensure!(number != 7, "wrong");
            take(20).await
        };
        assert!(drive(&TEN_IN_FLIGHT, one_wrong).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn one_stuck_saga_fails_the_run() {
        let one_stuck = |number| take(if number == 7 { 3_600_000 } else { 20 });
        assert!(drive(&TEN_IN_FLIGHT, one_stuck).await.is_err());
    }
}
