//! Listeners and `watch`.

use futures_util::StreamExt;
use saga_core::{NoticeKind, operate::Filter};

use crate::support::*;

on_every_store!(
    notices_come_in_order_and_at_least_once_after_a_crash_at_each,
    listener_that_keeps_failing_is_parked_reported_and_retried,
    watch_streams_the_notices_to_another_node,
);
on_stores!([memory]:
    notice_comes_after_its_commit,
    slow_listener_does_not_hold_the_saga_up,
    lagging_listener_does_not_delay_a_callback_or_a_time_out,
    failed_notice_is_repeated_before_the_next,
    saga_without_a_listener_commits_once_for_each_step,
);

const FAILED_PAYMENT: [&str; 4] = [
    "on_step_processed create",
    "on_process_failed pay",
    "on_step_reverted create",
    "on_finished pay",
];

async fn notices_come_in_order_and_at_least_once_after_a_crash_at_each(db: TestDb) {
    let mut rig = Rig::listening(db).await;
    rig.always("pay", Act::Fatal);
    let methods = FAILED_PAYMENT.map(|notice| notice.split(' ').next().unwrap());
    methods.iter().for_each(|method| rig.close(method));
    rig.run(&["pay"]).await;

    for method in methods {
        rig.hears(method).await;
        rig.restart().await;
        let repeats = || rig.notices().iter().filter(|name| name.starts_with(method)).count();
        eventually("a repeat", async || repeats() > 1).await;
        rig.open(method);
    }

    let mut told = 0;
    for heard in rig.heard() {
        assert_eq!(heard.name, FAILED_PAYMENT[heard.sequence as usize - 1]);
        assert!(heard.sequence <= told + 1, "{:?}", rig.notices());
        told = heard.sequence;
    }
    assert_eq!((told, rig.calls().len()), (4, 3));
}

async fn listener_that_keeps_failing_is_parked_reported_and_retried(db: TestDb) {
    let mut rig = Rig::listening(db).await;
    rig.script("on_finished", [Act::Fatal, Act::Panic, Act::Fatal]);
    let id = rig.run(&[]).await.id().clone();
    let mut flagged = Filter::default();
    flagged.flagged = true;
    let listed = async |rig: &Rig| rig.engine.inspector().list(&flagged).await.unwrap().len();

    eventually("the parking", async || listed(&rig).await == 1).await;
    rig.restart().await;

    let report = rig.engine.inspector().report(&id).await.unwrap();
    assert_eq!(report.summary.status, Status::Succeeded);
    assert_eq!(report.listener_error.as_deref(), Some("on_finished failed"));
    assert_eq!(rig.engine.operator("ada").purge(Duration::ZERO).await, Ok(0));
    rig.engine.operator("ada").retry(&id, "it is fixed").await.unwrap();
    eventually("the last notice", async || rig.heard().len() == 1 + 4).await;
    assert_eq!(listed(&rig).await, 0);
}

async fn watch_streams_the_notices_to_another_node(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("pay", Act::Fatal);
    rig.close("pay");
    rig.start(&["pay"]).await;
    let client = rig.db.engine().await.build().await.unwrap();
    let mut notices = client.find::<Shop>(KEY).await.unwrap().unwrap().watch();

    assert_eq!(notices.next().await.unwrap().state().trail, ["create"]);
    rig.open("pay");

    let rest: Vec<_> = notices.map(|notice| notice.kind()).collect().await;
    assert_eq!(rest, [NoticeKind::ProcessFailed, NoticeKind::StepReverted, NoticeKind::Finished]);
}

async fn notice_comes_after_its_commit(db: TestDb) {
    let rig = Rig::listening(db).await;
    rig.close("create");
    rig.start(&[]).await;
    rig.store.set_down(true);

    rig.open("create");
    sleep(5 * SECOND).await;

    assert!(rig.heard().is_empty());
    rig.store.set_down(false);
    assert_eq!(rig.hears("on_finished").await.status, Status::Succeeded);
}

async fn slow_listener_does_not_hold_the_saga_up(db: TestDb) {
    let rig = Rig::listening(db).await;
    rig.close("on_step_processed");

    assert_eq!(rig.run(&["look"; 100]).await.status(), Status::Succeeded);

    assert!(rig.heard().len() <= 1);
    rig.open("on_step_processed");
    rig.hears("on_finished").await;
    let seen = rig.heard().into_iter().map(|heard| heard.state.trail.len());
    assert!(seen.eq((1..=101).chain([101])), "each notice has the state of its own commit");
}

async fn lagging_listener_does_not_delay_a_callback_or_a_time_out(db: TestDb) {
    let rig = Rig::listening(db).await;
    rig.close("on_step_processed");
    rig.script("pay", [Act::Pause(None), Act::Pause(Some(SECOND))]);
    let (token, began) = (rig.run_to_pause(&["pay"]).await, Instant::now());

    rig.another_node().await.resume::<Pay>(&token, Reply::Pending).await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert!(began.elapsed() < 2 * SECOND);
}

async fn failed_notice_is_repeated_before_the_next(db: TestDb) {
    let rig = Rig::listening(db).await;
    rig.script("on_step_processed", [Act::Go, Act::Fatal, Act::Hang]);

    assert_eq!(rig.run(&["pay"]).await.status(), Status::Succeeded);

    sleep(2 * PATIENCE).await;
    let sequences: Vec<_> = rig.heard().iter().map(|heard| heard.sequence).collect();
    assert_eq!(sequences, [1, 2, 2, 2, 3]);
}

async fn saga_without_a_listener_commits_once_for_each_step(db: TestDb) {
    let rig = Rig::new(db).await;
    let (count, mut commits) = tokio::sync::mpsc::unbounded_channel();
    rig.store.on_commit(move |_| count.send(()).ok().and(None));

    rig.run(&["look", "pay"]).await;

    sleep(MINUTE).await;
    assert_eq!(commits.recv_many(&mut Vec::new(), 100).await, 1 + 3);
}
