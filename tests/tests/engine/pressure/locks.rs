//! Locks: all names or none, first come first served, and never left behind.

use std::assert_matches;

use saga_core::operate::HoldExit;

use super::*;

on_every_store!(
    one_name_has_one_holder_over_all_nodes,
    lock_is_kept_through_compensations_and_restarts,
);
on_stores!([memory]:
    names_are_taken_together_and_in_order_of_arrival,
    until_releases_it_before_the_saga_ends,
    cancel_deadline_and_hold_end_the_wait,
    resolve_on_a_client_frees_it,
    signal_changes_the_names_of_a_step_that_has_not_begun,
    step_that_waits_for_its_lock_cannot_be_marked_applied,
    cancel_ends_a_wait_that_a_callback_began,
    bad_names_stop_the_saga_before_the_step,
);
on_stores!([sqlite]: damaged_sagas_do_not_block_a_lock_for_good);

fn names(order: &Order) -> impl Iterator<Item = &str> {
    assert_ne!(order.note, "panic");
    order.note.split(',')
}

command!(Debit(in_doubt = revert, lock = names, until = Credit) next(Credit));
command!(Credit(in_doubt = revert) next(Receipt));
forward!(Receipt: Query(query) next());
scripted_saga!(Transfer(name = "transfer", version = 1, signals(Rename)) {
    debit: Debit, credit: Credit, receipt: Receipt,
});
scripted_saga!(Rushed(name = "rushed", version = 1, deadline = "30s") {
    debit: Debit, credit: Credit, receipt: Receipt,
});

#[derive(Serialize, Deserialize)]
struct Rename(String);

impl Signal<Order> for Rename {
    fn apply(self, order: &mut Order, _: &Progress) -> Result<(), Rejected> {
        order.note = self.0;
        Ok(())
    }
}

async fn rig(db: TestDb) -> Rig {
    Rig::with(db, |engine, world| engine.saga(Transfer::new(world)).saga(Rushed::new(world))).await
}

/// Its calls are named like `debit 1`.
async fn start<S: Saga<State = Order>>(
    engine: &Engine,
    label: impl ToString,
    names: &str,
) -> Run<S> {
    let label = format!(" {}", label.to_string());
    let order =
        Order { label: label.clone(), note: names.into(), ..Order::via(&["credit", "receipt"]) };
    engine.start(label, order).await.unwrap()
}

async fn start_waiting<S: Saga<State = Order>>(rig: &Rig, label: u32, names: &str) -> Run<S> {
    let run = start::<S>(&rig.engine, label, names).await;
    let waits =
        async || matches!(run.snapshot().await.unwrap().waiting(), Some(Waiting::Lock { .. }));
    eventually("its wait", waits).await;
    sleep(Duration::from_millis(2)).await;
    run
}

/// Saga 0 holds the names, and is at `credit` until that is opened.
async fn start_holding(rig: &Rig, names: &str) -> Run<Transfer> {
    rig.close("credit 0");
    let run = start(&rig.engine, 0, names).await;
    rig.reached("credit 0", 1).await;
    run
}

fn debits(rig: &Rig) -> Vec<String> {
    rig.calls().iter().filter_map(|call| Some(call.strip_prefix("debit ")?.to_owned())).collect()
}

async fn one_name_has_one_holder_over_all_nodes(db: TestDb) {
    let rig = rig(db).await;
    let nodes = [rig.engine.clone(), rig.another_node().await];

    let starts = (0..40).map(|number: usize| {
        let names = ["wallet,a", "b,wallet,b"][number / 2 % 2];
        start::<Transfer>(&nodes[number % 2], number, names)
    });
    all_end(&join_all(starts).await, Status::Succeeded).await;

    let mut calls = rig.calls();
    calls.retain(|call| !call.starts_with("receipt"));
    let is_one_saga = |pair: &[String]| pair[0].replace("debit", "credit") == pair[1];
    assert!(calls.len() == 80 && calls.chunks(2).all(is_one_saga), "{calls:?}");
    assert_eq!(places(&rig).await, 0);
}

async fn names_are_taken_together_and_in_order_of_arrival(db: TestDb) {
    let rig = rig(db).await;
    let holder = start_holding(&rig, "a").await;
    let mut runs = Vec::new();
    // The second could have `b` at once, but the first came before it.
    for (label, names) in [(1, "a,b"), (2, "b"), (3, "a")] {
        runs.push(start_waiting::<Transfer>(&rig, label, names).await);
    }
    start::<Rushed>(&rig.engine, 4, "A,a ").await.wait().await.unwrap();

    stays_quiet(&rig, MINUTE).await;
    let locks = rig.engine.inspector().locks(10).await.unwrap();
    let seen: Vec<_> =
        locks.iter().map(|it| (&*it.name, it.holder.is_some(), it.waiting)).collect();
    assert_eq!(seen, [("a", true, 2), ("b", false, 2)]);
    let report = rig.engine.inspector().report(runs[0].id()).await.unwrap();
    assert_eq!(report.locks[0].behind.as_ref(), Some(holder.id()));
    rig.open("credit 0");
    all_end(&runs, Status::Succeeded).await;
    assert_eq!(debits(&rig)[..3], ["0", "4", "1"]);
}

async fn until_releases_it_before_the_saga_ends(db: TestDb) {
    let rig = rig(db).await;
    rig.close("receipt 0");
    start_holding(&rig, "a").await;
    let next = start_waiting::<Rushed>(&rig, 1, "a").await;
    let began = Instant::now();

    rig.open("credit 0");

    assert_eq!(next.wait().await.unwrap().status(), Status::Succeeded);
    assert!(began.elapsed() < Duration::from_millis(10));
}

async fn lock_is_kept_through_compensations_and_restarts(db: TestDb) {
    let mut rig = rig(db).await;
    rig.always("credit 0", Act::Fatal);
    rig.close("undo debit 0");
    start_holding(&rig, "a").await;
    let next = start_waiting::<Transfer>(&rig, 1, "a").await.id().clone();
    rig.open("credit 0");
    rig.reached("undo debit 0", 1).await;

    rig.restart().await;

    rig.reached("undo debit 0", 2).await;
    assert_eq!(debits(&rig), ["0"]);
    rig.open("undo debit 0");
    let next = rig.engine.find_by_id::<Transfer>(&next).await.unwrap().unwrap();
    assert_eq!(next.wait().await.unwrap().status(), Status::Succeeded);
}

async fn cancel_deadline_and_hold_end_the_wait(db: TestDb) {
    let rig = rig(db).await;
    start_holding(&rig, "a").await;
    let cancelled = start_waiting::<Transfer>(&rig, 1, "a,b").await;
    let held = start_waiting::<Transfer>(&rig, 2, "a,b").await;
    let rushed = start_waiting::<Rushed>(&rig, 3, "a,b").await;
    let behind = start_waiting::<Transfer>(&rig, 4, "b").await;
    let operator = rig.engine.operator("ops");

    rig.engine.cancel(cancelled.id(), "changed my mind").await.unwrap();
    let token = operator.hold(held.id(), "a look").await.unwrap();

    assert_eq!(behind.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(cancelled.wait().await.unwrap().status(), Status::Compensated);
    assert_eq!(rushed.wait().await.unwrap().failure().unwrap().cause(), Cause::Deadline);
    operator.end_hold(held.id(), &token, HoldExit::Release, "all is well").await.unwrap();
    sleep(SECOND).await;
    assert_eq!(debits(&rig), ["0", "4"]);
    rig.open("credit 0");
    assert_eq!(held.wait().await.unwrap().status(), Status::Succeeded);
}

async fn step_that_waits_for_its_lock_cannot_be_marked_applied(db: TestDb) {
    let rig = rig(db).await;
    start_holding(&rig, "a").await;
    let run = start_waiting::<Transfer>(&rig, 1, "a").await;
    let operator = rig.engine.operator("ops");
    let token = operator.hold(run.id(), "a look").await.unwrap();

    let mark = HoldExit::MarkApplied { next: Some("credit".into()) };
    let refused = operator.end_hold(run.id(), &token, mark, "done by hand").await;

    assert_matches!(refused, Err(Error::Refused(Refusal::LacksLock { .. })));
}

forward!(Ask: Query(query) next(Debit));
scripted_saga!(Approved(name = "approved", version = 1) {
    ask: Ask, debit: Debit, credit: Credit, receipt: Receipt,
});

async fn cancel_ends_a_wait_that_a_callback_began(db: TestDb) {
    let setup = |engine: EngineBuilder, world: &World| {
        engine.saga(Transfer::new(world)).saga(Approved::new(world))
    };
    let rig = Rig::with(db, setup).await;
    start_holding(&rig, "a").await;
    rig.always("ask", Act::PauseThen(None));
    let order = Order { note: "a".into(), ..Order::via(&["debit"]) };
    let run = rig.engine.start::<Approved>(KEY, order).await.unwrap();
    run.wait_idle().await.unwrap();
    rig.reply(&rig.only("ask").resume_token, Reply::Paid).await;
    sleep(SECOND).await;

    rig.engine.cancel(run.id(), "changed my mind").await.unwrap();

    assert_eq!(run.wait().await.unwrap().status(), Status::Compensated);
    let report = rig.engine.inspector().report(run.id()).await.unwrap();
    assert_eq!((report.unanswered.len(), places(&rig).await), (1, 1));
}

async fn resolve_on_a_client_frees_it(db: TestDb) {
    let rig = rig(db).await;
    rig.always("credit 0", Act::Manual);
    let stopped = start::<Transfer>(&rig.engine, 0, "a").await;
    stopped.wait().await.unwrap();
    let next = start_waiting::<Transfer>(&rig, 1, "a").await;
    let operator = rig.db.engine().await.build().await.unwrap().operator("ops");
    let token = operator.hold(stopped.id(), "a look").await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(debits(&rig), ["0"]);

    operator.end_hold(stopped.id(), &token, HoldExit::Resolve, "settled by hand").await.unwrap();

    assert_eq!(next.wait().await.unwrap().status(), Status::Succeeded);
}

async fn signal_changes_the_names_of_a_step_that_has_not_begun(db: TestDb) {
    let rig = rig(db).await;
    start_holding(&rig, "a").await;
    let run = start_waiting::<Transfer>(&rig, 1, "a").await;

    run.signal(Rename("b".into())).await.unwrap();

    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(places(&rig).await, 1);
}

async fn bad_names_stop_the_saga_before_the_step(db: TestDb) {
    let rig = rig(db).await;
    let many = Vec::from_iter((0..257).map(|number| number.to_string())).join(",");
    let cases = [
        ("a,", "is empty"),
        (&"x".repeat(256), "256 bytes"),
        (&many, "257 names"),
        ("panic", "assert"),
    ];
    for (label, (names, cause)) in cases.into_iter().enumerate() {
        let stopped = start::<Transfer>(&rig.engine, label, names).await.wait().await.unwrap();

        assert_matches!(stopped.failure(), Some(why) if why.message().contains(cause));
    }
    assert_eq!((rig.calls().len(), places(&rig).await), (0, 0));
}

async fn damaged_sagas_do_not_block_a_lock_for_good(db: TestDb) {
    use saga_store_seaorm::sea_orm::ConnectionTrait;
    let rig = rig(db).await;
    rig.always("credit 0", Act::Pause(None));
    let holder = start::<Transfer>(&rig.engine, 0, "a").await;
    holder.wait_idle().await.unwrap();
    start_waiting::<Transfer>(&rig, 1, "a").await;
    let damage = "UPDATE saga_journal SET entry = x'00' WHERE seq = 1";
    rig.db.connection().await.execute_unprepared(damage).await.unwrap();
    let sound = start_waiting::<Transfer>(&rig, 2, "a").await;

    let operator = rig.engine.operator("ops");
    let token = operator.hold(holder.id(), "it is damaged").await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!(debits(&rig), ["0"]);
    operator.end_hold(holder.id(), &token, HoldExit::Resolve, "settled by hand").await.unwrap();

    assert_eq!(sound.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(places(&rig).await, 0);
}
