//! The console and `/metrics`, mounted in an application that has sagas in every status.

mod order;
mod payroll;

use axum::{Router, response::Redirect, routing::get};
use clap::Parser;
use metrics_exporter_prometheus::PrometheusBuilder;
use saga_console::{Caller, Console, random_token};
use saga_core::{
    Engine, Outcome,
    operate::{Filter, HoldExit},
};
use saga_store_seaorm::SeaOrmStore;

use crate::{
    order::{Challenge, ChargeCard, Order, PlaceOrder, Trouble},
    payroll::{Payroll, RunPayroll},
};

/// Serves the console over a throwaway database.
#[derive(Parser)]
struct Args {
    /// The port on 127.0.0.1. By default, a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", Args::parse().port)).await?;
    // The engine binds its metrics when it is built, so the recorder comes first.
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let folder = tempfile::tempdir()?;
    let database = format!("sqlite://{}", folder.path().join("sagas.db").display());
    let builder = Engine::builder(SeaOrmStore::connect(&database).await?);
    let engine = builder.saga(PlaceOrder::default()).saga(RunPayroll::default()).build().await?;
    fill(&engine).await?;

    let (operator, viewer) = (random_token(), random_token());
    let console = Console::new(&engine)
        .token(Caller::operator("on-call"), &operator)
        .token(Caller::viewer("support"), &viewer)
        .router()?;
    let app = Router::new()
        .route("/", get(async || Redirect::to("/console")))
        .route("/metrics", get(async move || metrics.render()))
        .nest_service("/console", console);

    let address = format!("http://{}", listener.local_addr()?);
    println!("Open {address}/console#token={operator}");
    println!("and find order-1042, whose refund is stuck.\n");
    println!("As a viewer:   {address}/console#token={viewer}");
    println!("Metrics:       {address}/metrics");
    println!("Command line:  cargo run -p saga-cli -- list --database-url {database}");
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    axum::serve(listener, app).with_graceful_shutdown(interrupted).await?;
    engine.shutdown(std::time::Duration::from_secs(5)).await;
    Ok(())
}

fn order(number: u64, trouble: Trouble) -> Order {
    Order {
        customer: format!("customer-{}", number * 37 % 900),
        cents: 1_900 + number * 7_919 % 60_000,
        card: "4242 4242 4242 4242".to_owned(),
        trouble,
        reservation: None,
        payment: None,
    }
}

async fn fill(engine: &Engine) -> anyhow::Result<()> {
    let place = async |number, trouble| {
        engine.start::<PlaceOrder>(format!("order-{number}"), order(number, trouble)).await
    };
    for number in 1001..1038 {
        let trouble = if number % 9 == 0 { Trouble::OutOfStock } else { Trouble::None };
        place(number, trouble).await?.wait().await?;
    }
    let challenged = place(1038, Trouble::Challenge).await?;
    challenged.wait_idle().await?;
    if let Some(token) = engine.inspector().report(challenged.id()).await?.resume_token {
        engine.resume::<ChargeCard>(&token, Challenge { passed: true }).await?;
    }
    place(1039, Trouble::Challenge).await?;
    place(1040, Trouble::CarrierDown).await?;
    place(1041, Trouble::ReleaseFails).await?;
    place(1042, Trouble::RefundFails).await?.wait().await?;

    let finance = engine.operator("finance");
    let held = place(1043, Trouble::RefundFails).await?.wait().await?;
    finance.hold(held.id(), "Asking the gateway about this refund").await?;
    let resolved = place(1044, Trouble::RefundFails).await?.wait().await?;
    let token = finance.hold(resolved.id(), "The customer takes a voucher").await?;
    finance.end_hold(resolved.id(), &token, HoldExit::Resolve, "Voucher sent").await?;

    engine.start::<RunPayroll>("payroll-march", Payroll { employees: 6, unlucky: None }).await?;
    engine.start::<RunPayroll>("payroll-april", Payroll { employees: 6, unlucky: Some(4) }).await?;

    let check = async |order: &Outcome<PlaceOrder>| {
        let is_missing = order.business_key() == "order-1013";
        Ok(is_missing.then(|| "The order succeeded, but the ledger has no payment.".to_owned()))
    };
    engine.reconcile(&Filter::default(), check).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use saga_core::{Status, testing::Sweep};

    use super::*;

    /// The steps call no participants, so the last event of each effect stands in for them.
    fn stands(events: &[String], done: &str, undone: &str) -> bool {
        events.iter().rfind(|event| *event == done || *event == undone).is_some_and(|e| e == done)
    }

    #[tokio::test(start_paused = true)]
    async fn an_order_keeps_its_stock_and_payment_only_if_it_succeeds() {
        let costly = Order { cents: 90_000, ..order(1, Trouble::Challenge) };
        let sweep = Sweep::new(async || (), |()| PlaceOrder::default(), order(1, Trouble::None));
        let sweep =
            sweep.input(costly).answer::<ChargeCard>(async |(), _| Challenge { passed: true });
        let report = sweep.check(async |(), done| {
            let (events, succeeded) = (done.events(), done.status() == Status::Succeeded);
            assert_eq!(stands(&events, "RESERVED_STOCK", "RELEASED_STOCK"), succeeded);
            assert_eq!(stands(&events, "CHARGED_CARD", "REFUNDED"), succeeded);
            assert_eq!(done.state().payment.is_some(), events.contains(&"CHARGED_CARD".into()));
        });
        assert_eq!(report.await.unreached, [""; 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_books_are_closed_only_for_a_payroll_that_succeeds() {
        let payroll = Payroll { employees: 2, unlucky: None };
        let sweep = Sweep::new(async || (), |()| RunPayroll::default(), payroll);
        let report = sweep.check(async |(), done| {
            let closed = done.events().contains(&"CLOSED_BOOKS".into());
            assert_eq!(closed, done.status() == Status::Succeeded);
        });
        assert_eq!(report.await.unreached, [""; 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_store_has_a_saga_in_every_status() {
        let builder = Engine::builder(saga_core::MemoryStore::new()).saga(PlaceOrder::default());
        let engine = builder.saga(RunPayroll::default()).build().await.unwrap();
        fill(&engine).await.unwrap();
        for status in Status::ALL {
            let found = engine.inspector().list(&Filter::default().status(*status)).await.unwrap();
            assert!(!found.is_empty(), "no saga is {status}");
        }
    }
}
