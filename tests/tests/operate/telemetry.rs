//! Metrics, traces and logs.

use std::{
    collections::HashSet,
    io::{Read, Seek},
    sync::Arc,
};

use metrics_exporter_prometheus::PrometheusBuilder;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use parking_lot::Mutex;
use saga_core::{Json, Status};
use saga_tests::{
    PATIENCE, TestDb,
    kiosk::{CARD, Fate, Kiosk},
    on_stores,
};
use tracing_subscriber::{fmt, layer::SubscriberExt, registry};

on_stores!([memory]:
    metrics_count_outcomes_retries_and_interventions_under_bounded_labels,
    gauge_counts_the_sagas_that_no_node_can_run,
    one_trace_survives_a_pause_and_a_restart_and_no_log_shows_a_secret,
);

async fn metrics_count_outcomes_retries_and_interventions_under_bounded_labels(db: TestDb) {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let kiosk = Kiosk::open(db.engine().await).await;
    let stuck = kiosk.buy("order-stuck", Fate::Refunded).await;
    for (key, fate) in [("order-a", Fate::Delivered), ("order-a", Fate::Delivered)] {
        kiosk.buy(key, fate).await;
    }
    kiosk.buy("order-b", Fate::InDoubt).await;
    kiosk.buy("order-c", Fate::Paused).await;
    kiosk.bank.open();
    kiosk.engine.operator("ada").retry(&stuck, "the bank is back").await.unwrap();
    tokio::time::sleep(PATIENCE * 3 / 2).await;

    let text = recorder.handle().render();
    let (version, step) = (r#"{saga="buy",version="1"}"#, r#"{saga="buy",step="charge"}"#);
    let expected = [
        ("saga_started_total", version, "4"),
        ("saga_succeeded_total", version, "1"),
        ("saga_compensated_total", version, "1"),
        ("saga_failed_manual_total", version, "2"),
        ("saga_manual_interventions_total", version, "1"),
        ("saga_step_retries_total", step, "1"),
        ("saga_compensation_retries_total", step, "1"),
        ("saga_unknown_results_total", step, "2"),
        ("saga_step_duration_seconds_count", step, "8"),
        ("saga_duplicate_commands_total", r#"{kind="start"}"#, "1"),
        ("saga_running_age_max_seconds", "", "90"),
        ("saga_running_age_p95_seconds", "", "90"),
        ("saga_commit_duration_seconds_count", "", ""),
    ];
    for (name, labels, value) in expected {
        assert!(text.contains(&format!("\n{name}{labels} {value}")), "{name} in {text}");
    }
    assert!(!text.contains("order-") && !text.contains(stuck.as_str()));
}

#[derive(Debug, Clone, Default)]
struct Spans(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Spans {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().extend(batch);
        Ok(())
    }
}

async fn one_trace_survives_a_pause_and_a_restart_and_no_log_shows_a_secret(db: TestDb) {
    let (spans, mut log) = (Spans::default(), tempfile::tempfile().unwrap());
    let provider = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
    let subscriber = registry()
        .with(tracing_opentelemetry::layer().with_tracer(provider.tracer("test")))
        .with(fmt::layer().with_ansi(false).with_writer(log.try_clone().unwrap()));
    // With a single subscriber, `tracing` would let another test's thread switch a span off.
    let _second = tracing::Dispatch::new(registry());
    let _tracing = tracing::subscriber::set_default(subscriber);
    let first = Kiosk::open(db.engine().await).await;
    let id = first.buy("order", Fate::Paused).await;
    let token = first.engine.inspector().report(&id).await.unwrap().resume_token.unwrap();

    first.engine.crash().await;
    let second = Kiosk::open(db.engine().await).await;
    second.engine.resume_json(&token, Json::new(&true).unwrap()).await.unwrap();
    assert_eq!(second.outcome("order").await, Status::Succeeded);
    tokio::time::sleep(PATIENCE).await;

    let ended = spans.0.lock().clone();
    let traces: HashSet<_> = ended.iter().map(|span| span.span_context.trace_id()).collect();
    let attempts = ended.iter().filter(|span| span.name == "saga.attempt").count();
    assert_eq!((traces.len(), attempts), (1, 3));
    second.buy("stuck", Fate::Refunded).await;
    second.engine.resume_json(&token, Json::new(&CARD).unwrap()).await.unwrap();
    let mut text = format!("{:?}", spans.0.lock());
    log.rewind().and_then(|()| log.read_to_string(&mut text)).unwrap();
    assert!(text.contains("a saga needs a person") && text.contains("after its step was over"));
    assert!(!text.contains(CARD) && !text.contains(&token.to_string()) && !text.contains('\u{1b}'));
}

async fn gauge_counts_the_sagas_that_no_node_can_run(db: TestDb) {
    use saga_tests::releases::{
        Bank,
        changed::{renamed_field, second_version, unchanged},
    };
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let has_line = |line: &str| recorder.handle().render().lines().any(|it| it == line);
    let bank = Bank::default();
    let both =
        async || db.engine().await.saga(unchanged::saga(&bank)).saga(second_version::saga(&bank));
    let first = both().await.start_on::<unchanged::Purchase>().build().await.unwrap();
    let second = db.engine().await.saga(second_version::saga(&bank)).build().await.unwrap();
    let renamed = first.start::<unchanged::Purchase>("a", Default::default()).await.unwrap();
    let dropped = second.start::<second_version::Purchase>("b", Default::default()).await.unwrap();
    tokio::try_join!(renamed.wait_idle(), dropped.wait_idle()).unwrap();
    tokio::join!(first.shutdown(PATIENCE), second.shutdown(PATIENCE));

    let bad = db.engine().await.saga(renamed_field::saga(&bank)).build().await.unwrap();
    bad.cancel(renamed.id(), "changed my mind").await.unwrap();

    tokio::time::sleep(PATIENCE).await;
    assert!(
        has_line("saga_stranded 2")
            && has_line(r#"saga_declined_total{saga="purchase",version="1"} 1"#)
    );
    let _good = both().await.build().await.unwrap();
    tokio::time::sleep(PATIENCE).await;
    assert!(has_line("saga_stranded 0"));
}
