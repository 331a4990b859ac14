//! An executor that takes ten minutes, in a test that takes none.

use std::time::{Duration, Instant};

use saga_core::{
    prelude::*,
    testing::{SagaTest, Sweep},
};
use serde::{Deserialize, Serialize};

const TEN_MINUTES: Duration = Duration::from_mins(10);

#[derive(Serialize, Deserialize, SagaState)]
struct Film;

#[saga(name = "render", version = 1)]
struct RenderFilm {
    #[start]
    render: Render,
}

#[saga_executor(query, state = Film, timeout = "15m", service = "farm")]
struct Render;

impl Query for Render {
    async fn process(&self, _: &mut Film, step: Step<Self>) -> StepResult<Self> {
        tokio::select! {
            () = tokio::time::sleep(TEN_MINUTES) => Ok(step.complete("RENDERED")),
            () = step.cancelled() => Err(StepError::retryable("STOPPED")),
        }
    }
}

fn saga() -> RenderFilm {
    RenderFilm { render: Render }
}

#[tokio::test]
async fn one_executor_runs_in_virtual_time() {
    let began = Instant::now();
    let mut test = SagaTest::new(saga, Film);

    let done = test.virtual_time::<Render>().finish().await;

    let entries = &done.history().entries;
    assert_eq!(done.events(), ["RENDERED"]);
    assert!(entries[1].at.since(entries[0].at) >= TEN_MINUTES && began.elapsed() < TEN_MINUTES / 2);
}

#[tokio::test(start_paused = true)]
async fn every_executor_does_on_a_paused_clock() {
    assert_eq!(SagaTest::new(saga, Film).finish().await.events(), ["RENDERED"]);
}

#[tokio::test]
async fn sweep_runs_it_in_virtual_time_under_a_rate_and_a_breaker() {
    let sweep = Sweep::new(async || (), |()| saga(), Film).virtual_time::<Render>();
    let sweep =
        sweep.configure(|(), engine| engine.service_rate("farm", 1).service_breaker("farm"));

    let report = sweep.check(async |(), outcome| assert!(outcome.status().is_finished())).await;

    assert!(report.runs > 4 && report.unfinished.is_empty());
}
