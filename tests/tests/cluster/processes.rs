//! Real processes that are killed, frozen and stopped.

use saga_core::Delivery;
use tokio::{process::Command, time::Instant};

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

on_every_database!(
    seeded_kills_lose_no_start_and_leave_no_effect_behind,
    mixed_faults_on_three_nodes_break_no_rule,
    frozen_node_commits_and_starts_nothing_once_it_was_taken_over,
    backlog_is_shared_between_processes,
    three_processes_keep_one_rate_through_a_kill,
    eight_processes_boot_at_once_on_an_empty_database,
);
on_stores!([sqlite, postgres]: step_that_kills_its_process_is_parked_and_its_neighbours_finish);
on_stores!([postgres, mysql]: real_failovers_break_no_rule);
on_stores!([postgres]: waking_every_parked_saga_takes_bounded_memory_and_admits_new_ones);

async fn harness(database: [&str; 2], arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chaos"));
    command.args(database).args(arguments.split(' ')).kill_on_drop(true);
    let output = command.output().await.unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && report.contains("no violation"), "{report}");
    report
}

async fn chaos(db: &TestDb, arguments: &str) -> String {
    let report = harness(["--store", db.url()], arguments).await;
    assert!(!report.contains(", 0 of them after"), "no fault cut an attempt short: {report}");
    report
}

async fn seeded_kills_lose_no_start_and_leave_no_effect_behind(db: TestDb) {
    let report =
        chaos(&db, "--seed 2 --nodes 1 --sagas 120 --faults 15 --only kill --lease-ms 500").await;

    assert!(report.starts_with("120 orders") && report.contains("{Kill: 15}"), "{report}");
}

async fn mixed_faults_on_three_nodes_break_no_rule(db: TestDb) {
    let report = chaos(&db, "--seed 3 --sagas 300 --faults 8 --lease-ms 1000").await;

    assert!(report.starts_with("300 orders") && report.contains("8 faults"), "{report}");
}

async fn frozen_node_commits_and_starts_nothing_once_it_was_taken_over(db: TestDb) {
    let (desk, reader) = (Desk::agreeable(), reader(&db).await);
    desk.hold(Stage::Charge);
    let first = desk.spawn(1, &settings(db.url()));
    let ids = try_join_all((0..20).map(|order| first.start(order))).await.unwrap();
    desk.reached(Stage::Charge, 20).await;
    // A process that is frozen inside a commit keeps SQLite's one write lock.
    let writer = db.sql_store().await;
    loop {
        first.freeze().await.unwrap();
        let write = saga_core::store::Store::end_lease(&writer, saga_core::NodeId(1));
        if tokio::time::timeout(2 * SECOND, write).await.is_ok() {
            break;
        }
        first.thaw().await.unwrap();
    }

    desk.hold(None);
    let _second = desk.spawn(2, &settings(db.url()));
    settles(&reader, Status::Succeeded, 20).await;
    let inspector = reader.inspector();
    let histories = async || {
        let reports = try_join_all(ids.iter().map(|id| inspector.report(id))).await.unwrap();
        reports.into_iter().map(|report| report.history).collect::<Vec<_>>()
    };
    let before = histories().await;
    first.thaw().await.unwrap();

    eventually("it to let go", async || first.active_sagas().await.unwrap() == 0).await;
    assert_eq!(histories().await, before);
    assert!(desk.calls(|node, call| node == 1 && call.stage > Stage::Charge).is_empty());
    first.start(20).await.unwrap();
    settles(&reader, Status::Succeeded, 21).await;
}

async fn backlog_is_shared_between_processes(db: TestDb) {
    let desk = Desk::pausing();
    desk.hold(Stage::Reserve);
    let small = NodeSettings { concurrency: Some(4), stock_limit: Some(4), ..settings(db.url()) };
    let nodes = [desk.spawn(0, &small), desk.spawn(1, &small)];

    try_join_all((0..40).map(|order| nodes[0].start(order))).await.unwrap();

    eventually("the second node", async || !desk.calls(|node, _| node == 1).is_empty()).await;
    desk.hold(None);
    desk.reached(Stage::Charge, 40).await;
    for call in desk.calls(|_, call| call.stage == Stage::Charge && call.attempt == 1) {
        let delivery = nodes[1].resume(&call.token.unwrap(), call.order).await.unwrap();
        assert_eq!(delivery, Delivery::Accepted);
    }
    settles(&reader(&db).await, Status::Succeeded, 40).await;
}

/// A busy machine bunches calls up and slows them down. So each single second is judged only where
/// `SAGA_TEST_BACKLOG` asks for a long run, on an idle machine.
async fn three_processes_keep_one_rate_through_a_kill(db: TestDb) {
    let asked = std::env::var("SAGA_TEST_BACKLOG").ok().map(|number| number.parse().unwrap());
    let backlog = asked.unwrap_or(100);
    let times = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let log = times.clone();
    let desk = Desk::new(move |call| {
        log.lock().extend((call.stage == Stage::Reserve).then(Instant::now));
        Answer::Done
    });
    let rated = NodeSettings { stock_rate: Some(25), ..settings(db.url()) };
    let nodes = [0, 1, 2].map(|node| desk.spawn(node, &rated));
    try_join_all(nodes.iter().map(NodeProcess::active_sagas)).await.unwrap();
    let began = Instant::now();
    for orders in Vec::from_iter(0..backlog).chunks(25) {
        try_join_all(orders.iter().map(|order| nodes[*order as usize % 3].start(*order)))
            .await
            .unwrap();
    }
    desk.reached(Stage::Reserve, backlog as usize / 2).await;

    nodes[0].kill().await.unwrap();

    desk.reached(Stage::Reserve, backlog as usize).await;
    settles(&reader(&db).await, Status::Succeeded, backlog).await;
    assert!(desk.calls(|_, call| call.attempt > 1 && !call.after_unknown).is_empty());
    let times = times.lock();
    assert!(times.len() as f64 <= 25.0 * (times[times.len() - 1] - began).as_secs_f64() + 2.0);
    if asked.is_some() {
        let in_second = |(index, from): (usize, &Instant)| {
            times.partition_point(|at| *at < *from + SECOND) - index
        };
        let counts = times[..times.len() - 30].iter().enumerate().map(in_second);
        let (least, most) = (counts.clone().min().unwrap(), counts.max().unwrap());
        println!("{} calls, from {least} to {most} in a second", times.len());
        assert!(least >= 24 && most <= 26);
    }
}

async fn eight_processes_boot_at_once_on_an_empty_database(db: TestDb) {
    let desk = Desk::agreeable();

    let nodes: Vec<_> = (0..8).map(|node| desk.spawn(node, &settings(db.url()))).collect();

    try_join_all((0..).zip(&nodes).map(|(order, node)| node.start(order))).await.unwrap();
    let reader = reader(&db).await;
    settles(&reader, Status::Succeeded, 8).await;
    assert_eq!(reader.inspector().graphs().await.unwrap().len(), 2);
}

async fn step_that_kills_its_process_is_parked_and_its_neighbours_finish(db: TestDb) {
    const POISON: u64 = 7;
    let is_poison = |call: &Call| (call.order, call.stage) == (POISON, Stage::Charge);
    let desk = Desk::new(move |call| if is_poison(call) { Answer::Crash } else { Answer::Done });
    let reader = reader(&db).await;
    desk.hold(Stage::Charge);
    let mut node = desk.spawn(0, &settings(db.url()));
    try_join_all((0..30).map(|order| node.start(order))).await.unwrap();
    desk.reached(Stage::Charge, 30).await;
    desk.hold(None);

    let supervise = async {
        for boot in 1..100 {
            node.died().await;
            node = desk.spawn(boot, &settings(db.url()));
        }
    };
    let outcome = async {
        settles(&reader, Status::FailedManual, 1).await;
        settles(&reader, Status::Succeeded, 29).await;
    };
    tokio::select! {
        () = supervise => panic!("it keeps dying"),
        () = outcome => {}
    }

    let parked = reader.find::<PlaceOrder>(POISON.to_string()).await.unwrap().unwrap();
    let parked = parked.wait().await.unwrap();
    let cause = parked.failure().unwrap().message();
    assert_eq!(cause, "the process died 5 times in a row during this step");
    assert!(desk.calls(|_, call| is_poison(call)).len() <= 5);
}

/// An unoptimized build takes minutes for 100,000, so that number is asked for with
/// `SAGA_TEST_SLEEPERS`, in a release build.
async fn waking_every_parked_saga_takes_bounded_memory_and_admits_new_ones(db: TestDb) {
    let sleepers = std::env::var("SAGA_TEST_SLEEPERS").map_or(5_000, |n| n.parse().unwrap());
    let desk = Desk::new(move |call| match (call.stage, call.action) {
        (Stage::Charge, Action::Process) if call.order < sleepers => Answer::Pause(Some(DAY)),
        _ => Answer::Done,
    });
    let small = NodeSettings { concurrency: Some(256), lease: None, ..settings(db.url()) };
    let first = desk.spawn(1, &small);
    for orders in Vec::from_iter(0..sleepers).chunks(256) {
        try_join_all(orders.iter().map(|order| first.start(*order))).await.unwrap();
    }
    desk.reached(Stage::Charge, sleepers as usize).await;
    assert!(first.shut_down().await.unwrap());
    crate::faults::skew_postgres(&db, "25 hours").await;

    let second = desk.spawn(2, &small);
    desk.reached(Stage::Notify, 1).await;
    second.start(sleepers).await.unwrap();

    let is_served = |_, call: &Call| (call.order, call.stage) == (sleepers, Stage::Notify);
    eventually("the new order", async || !desk.calls(is_served).is_empty()).await;
    assert!(desk.count(Stage::Notify) < sleepers as usize, "it waited for the whole backlog");
    let mut most = 0;
    while desk.count(Stage::Notify) <= sleepers as usize {
        most = most.max(second.active_sagas().await.unwrap());
        tokio::time::sleep(SECOND / 10).await;
    }
    let peak = second.peak_memory().await.unwrap_or(0);
    assert!(most <= 1024 + 3 * 256 && peak < 100 << 10, "{most} sagas in {peak} KiB");
}

async fn real_failovers_break_no_rule(db: TestDb) {
    let server = if db.backend == Backend::Postgres { "postgres" } else { "mariadb" };
    let faults =
        "--sagas 200 --faults 4 --only sync-failover,lagging-failover,read-only,statement-timeout";

    let report = harness(["--server", server], faults).await;

    assert!(report.contains("LaggingFailover: 1, SyncFailover: 1"), "{report}");
}

#[tokio::test]
async fn simulated_faults_break_no_rule() {
    let report = harness(["--simulate", "40"], "--sagas 40 --faults 4").await;

    assert!(report.contains("160 faults") && !report.contains("\n0 orders lost"), "{report}");
}

#[tokio::test]
async fn seed_repeats_its_simulation_exactly() {
    let run = async |seed| {
        harness(["--simulate", "2"], &format!("--sagas 30 --faults 3 --seed {seed}")).await
    };

    let (first, again, other) = (run(7).await, run(7).await, run(70).await);

    assert_eq!(first, again);
    assert_ne!(first, other);
}
