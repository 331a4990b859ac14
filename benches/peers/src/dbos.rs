//! DBOS Transact on PostgreSQL.
//!
//! Settings: the defaults, but for a pool of 20 as in its `Config` example (10 and 40 were no
//! faster). Workflows start with `run_with` and no queue, and the business key is the workflow id.
//! Every step is committed before the next starts: seven commits on the happy path.
//!
//! Difference: it has no compensations, so the workflow runs them as ordinary steps.

use anyhow::Result;
use dbos::{Config, DBOS, Error, RunOptions};
use saga_bench_load::{Args, Declined, Measurement, Order, Outcome, Step, drive};

pub async fn measure(url: &str, args: &Args) -> Result<Measurement> {
    let engine = DBOS::new(Config {
        max_connections: 20,
        app_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        ..Config::new("saga-peers", url)
    });
    let workflow = engine.register_workflow("order", place_order)?;
    engine.launch().await?;

    let compensating = args.compensating;
    let measurement = drive(args, move |number| {
        let workflow = workflow.clone();
        async move {
            let order = Order::new(number, compensating);
            let key = order.key();
            let options = RunOptions { workflow_id: Some(&key), ..RunOptions::default() };
            let (outcome, order) = workflow.run_with(order, options).await?;
            order.check(number, outcome)
        }
    })
    .await;
    engine.shutdown().await;
    measurement
}

async fn place_order(mut order: Order) -> dbos::Result<(Outcome, Order), Declined> {
    for (done, step) in Step::ALL.into_iter().enumerate() {
        let body = || {
            let mut next = order.clone();
            async move { Ok(next.apply(step).map(|()| next)?) }
        };
        match dbos::step(step.name(), body).await {
            Ok(next) => order = next,
            Err(Error::Application(Declined)) => {
                return compensate(order, &Step::ALL[..done]).await;
            }
            Err(error) => return Err(error),
        }
    }
    Ok((Outcome::Completed, order))
}

async fn compensate(mut order: Order, done: &[Step]) -> dbos::Result<(Outcome, Order), Declined> {
    for &step in done.iter().rev() {
        let Some(name) = step.compensation() else { continue };
        let body = || {
            let mut next = order.clone();
            next.undo(step);
            async move { Ok::<_, Error<Declined>>(next) }
        };
        order = dbos::step(name, body).await?;
    }
    Ok((Outcome::Compensated, order))
}
