//! Duroxide on its bundled SQLite provider.
//!
//! Settings:
//! - `synchronous=FULL` is forced, for equal durability. The provider asks for `synchronous=WAL`,
//!   which is no level; SQLite takes it as NORMAL and does not sync each commit.
//! - Nothing wakes its dispatchers or its client: both poll, and at the defaults a run would
//!   measure their sleep. Under load the dispatchers poll every millisecond (not every 100) and
//!   the client backs off from 5 to 100 ms as usual. With one saga in flight there is CPU to spare,
//!   so the dispatchers never sleep and the client polls every millisecond.
//! - Two orchestration and two activity workers, the default. One of each, or four and eight,
//!   were no faster.
//!
//! Difference: it has no compensations, so the orchestration runs them as ordinary activities.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use duroxide::providers::sqlite::SqliteProvider;
use duroxide::runtime::registry::ActivityRegistry;
use duroxide::runtime::{Runtime, RuntimeOptions};
use duroxide::{
    ActivityContext, Client, OrchestrationContext, OrchestrationRegistry, OrchestrationStatus,
};
use saga_bench_load::{Args, Measurement, Order, Outcome, Step, drive};
use tracing_subscriber::filter::LevelFilter;

const ORCHESTRATION: &str = "order";
/// Longer than the driver waits.
const WAIT: Duration = Duration::from_secs(3600);
const POLL: Duration = Duration::from_millis(1);

pub async fn measure(url: &str, args: &Args) -> Result<Measurement> {
    // Duroxide would otherwise log to standard output, where the measurement goes.
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(LevelFilter::ERROR)
        .init();
    let provider = Arc::new(SqliteProvider::new(url, None).await?);
    on_every_connection(&provider, "PRAGMA synchronous = FULL").await?;

    let orchestrations =
        OrchestrationRegistry::builder().register_typed(ORCHESTRATION, place_order).build();
    let alone = args.in_flight.get() == 1;
    let options = RuntimeOptions {
        dispatcher_min_poll_interval: if alone { Duration::ZERO } else { POLL },
        ..RuntimeOptions::default()
    };
    let runtime =
        Runtime::start_with_options(provider.clone(), activities(), orchestrations, options).await;

    let client = Arc::new(Client::new(provider.clone()));
    let compensating = args.compensating;
    let measurement =
        drive(args, move |number| run(client.clone(), number, compensating, alone)).await?;

    // The pool would open a replacement connection at the provider's own level.
    let levels = on_every_connection(&provider, "PRAGMA synchronous").await?;
    ensure!(levels.iter().all(|&level| level == Some(2)), "a connection lost synchronous=FULL");
    runtime.shutdown(None).await;
    Ok(measurement)
}

/// The provider has no hook for pragmas, so this holds the whole pool to reach each connection.
async fn on_every_connection(provider: &SqliteProvider, pragma: &str) -> Result<Vec<Option<i64>>> {
    let pool = provider.get_pool();
    let (mut held, mut answers) = (Vec::new(), Vec::new());
    for _ in 0..pool.options().get_max_connections() {
        let mut connection = pool.acquire().await?;
        answers.push(sqlx::query_scalar(pragma).fetch_optional(&mut *connection).await?);
        held.push(connection);
    }
    Ok(answers)
}

async fn run(client: Arc<Client>, number: u64, compensating: bool, alone: bool) -> Result<()> {
    let order = Order::new(number, compensating);
    let key = order.key();
    client.start_orchestration(&key, ORCHESTRATION, serde_json::to_string(&order)?).await?;
    while alone
        && matches!(
            client.get_orchestration_status(&key).await?,
            OrchestrationStatus::NotFound | OrchestrationStatus::Running { .. }
        )
    {
        tokio::time::sleep(POLL).await;
    }
    match client.wait_for_orchestration(&key, WAIT).await? {
        OrchestrationStatus::Completed { output, .. } => {
            let (outcome, order): (Outcome, Order) = serde_json::from_str(&output)?;
            order.check(number, outcome)
        }
        status => bail!("ended {status:?}"),
    }
}

fn activities() -> ActivityRegistry {
    let mut registry = ActivityRegistry::builder();
    for step in Step::ALL {
        let apply = move |_: ActivityContext, mut order: Order| async move {
            order.apply(step).map(|()| order).map_err(|declined| declined.to_string())
        };
        let undo = move |_: ActivityContext, mut order: Order| async move {
            order.undo(step);
            Ok(order)
        };
        registry = registry.register_typed(step.name(), apply);
        if let Some(name) = step.compensation() {
            registry = registry.register_typed(name, undo);
        }
    }
    registry.build()
}

async fn place_order(
    context: OrchestrationContext,
    mut order: Order,
) -> Result<(Outcome, Order), String> {
    for (done, step) in Step::ALL.into_iter().enumerate() {
        match context.schedule_activity_typed(step.name(), &order).await {
            Ok(next) => order = next,
            Err(_) => {
                for name in Step::ALL[..done].iter().rev().filter_map(|step| step.compensation()) {
                    order = context.schedule_activity_typed(name, &order).await?;
                }
                return Ok((Outcome::Compensated, order));
            }
        }
    }
    Ok((Outcome::Completed, order))
}
