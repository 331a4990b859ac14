//! Forks, joins, and undoing them.

use std::{assert_matches, collections::HashSet};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use saga_core::{SagaId, operate::HoldExit};

use crate::support::{forks::*, *};

on_every_store!(
    branches_are_undone_in_their_own_order_after_a_crash_at_every_commit,
    two_failing_branches_and_two_failing_undos_keep_every_error_across_a_restart,
    nested_forks_join_in_input_order_on_two_nodes,
    sibling_paused_forever_does_not_hang_a_failed_fork,
    wide_fork_runs_within_a_small_concurrency_limit,
);
on_stores!([memory]:
    branches_are_undone_in_their_own_order_under_shuffled_timings,
    branches_run_and_are_undone_side_by_side,
    empty_fork_joins_at_once,
    cancel_of_the_root_undoes_nested_branches,
    branch_is_provisional_until_its_root_ends,
    stopped_branch_holds_its_parent_and_no_sibling_is_undone_twice,
    resolved_branch_keeps_its_parent_from_reading_compensated,
    branches_past_a_pivot_are_retried_and_never_undone,
    fork_past_the_limit_stops_for_a_person,
);

fn forking(engine: EngineBuilder, world: &World) -> EngineBuilder {
    engine.saga(Bulk::new(world)).saga(Show::new(world))
}

async fn start<S: Saga<State = Order>>(rig: &Rig, labels: &[&str]) -> Run<S> {
    rig.engine.start(KEY, Order::via(labels)).await.unwrap()
}

async fn branches_of(rig: &Rig, id: &SagaId) -> Vec<SagaId> {
    rig.engine.inspector().report(id).await.unwrap().forks.remove(0).branches
}

/// Each step was done and undone, and no undo came before the last call of one that must precede it.
#[track_caller]
fn assert_undone_in_order(calls: &[String]) {
    let first = |name: &str| calls.iter().position(|call| call == name).expect(name);
    let last = |name: &str| calls.iter().rposition(|call| call == name).expect(name);
    let orders = [
        ["open", "stock", "shipment", "settle", "undo shipment", "undo stock", "undo open"],
        ["open", "coupon", "reward", "settle", "undo reward", "undo coupon", "undo open"],
    ];
    for pair in orders.iter().flat_map(|order| order.windows(2)) {
        assert!(last(pair[0]) < first(pair[1]), "{pair:?} in {calls:?}");
    }
}

async fn branches_are_undone_in_their_own_order_under_shuffled_timings(db: TestDb) {
    let mut orders = HashSet::new();
    for seed in 0..50 {
        let rig = Rig::with(TestDb::create(db.backend).await.unwrap(), forking).await;
        let mut random = StdRng::seed_from_u64(seed);
        rig.latency(move || Duration::from_millis(random.random_range(0..500)));
        rig.always("settle", Act::Fatal);

        let done = start::<Split>(&rig, &[]).await.wait().await.unwrap();

        assert_eq!((done.status(), rig.calls().len()), (Status::Compensated, 11));
        assert_undone_in_order(&rig.calls());
        orders.insert(rig.calls());
    }
    assert!(orders.len() > 10, "only {} orders were tried", orders.len());
}

async fn branches_are_undone_in_their_own_order_after_a_crash_at_every_commit(db: TestDb) {
    let mut rig = Rig::with(db, forking).await;
    rig.always("settle", Act::Fatal);
    for fault in [Fault::DownBefore, Fault::DownAfter] {
        for doomed in 0.. {
            let (key, earlier) = (format!("{fault:?} {doomed}"), rig.calls().len());
            let mut commits = 0..;
            rig.store.on_commit(move |_| (commits.next() == Some(doomed)).then_some(fault));
            let run = async |engine: &Engine| {
                let run = engine.start::<Split>(&key, Order::default()).await.unwrap();
                run.wait().await.unwrap().status()
            };

            tokio::select! {
                () = eventually("the crash", async || rig.store.is_down()) => {}
                _ = run(&rig.engine) => {}
            }
            let crashed = rig.store.is_down();
            rig.restart().await;

            assert_eq!(run(&rig.engine).await, Status::Compensated);
            assert_undone_in_order(&rig.calls()[earlier..]);
            if !crashed {
                // Siblings may share a commit, so this is the length of the longest chain.
                assert!(doomed >= 11, "only {doomed} commits");
                break;
            }
        }
    }
}

async fn branches_run_and_are_undone_side_by_side(db: TestDb) {
    let rig = Rig::with(db, forking).await;
    rig.always("settle", Act::Fatal);
    let pairs = [["stock", "coupon"], ["undo shipment", "undo reward"]];
    pairs.iter().flatten().for_each(|step| rig.close(step));
    let run = start::<Split>(&rig, &[]).await;

    for pair in pairs {
        for step in pair {
            rig.reached(step, 1).await;
        }
        pair.iter().for_each(|step| rig.open(step));
    }

    assert_eq!(run.wait().await.unwrap().status(), Status::Compensated);
}

async fn two_failing_branches_and_two_failing_undos_keep_every_error_across_a_restart(db: TestDb) {
    let mut rig = Rig::with(db, forking).await;
    for (step, undo) in [("shipment", "undo stock"), ("reward", "undo coupon")] {
        rig.close(step);
        rig.always(step, Act::Fatal);
        rig.always(undo, Act::Manual);
    }
    let id = start::<Split>(&rig, &[]).await.id().clone();
    rig.reached("shipment", 1).await;
    rig.reached("reward", 1).await;
    rig.open("shipment");
    rig.open("reward");
    let (inspector, branches) = (rig.engine.inspector(), branches_of(&rig, &id).await);
    for branch in &branches {
        let stopped = async || inspector.report(branch).await.unwrap().stopped.is_some();
        eventually("a stopped branch", stopped).await;
    }

    rig.restart().await;

    let inspector = rig.engine.inspector();
    let errors = [
        ["shipment refused", "undo stock needs a person"],
        ["reward refused", "undo coupon needs a person"],
    ];
    for (branch, errors) in branches.iter().zip(errors) {
        assert_eq!(failures(&inspector.report(branch).await.unwrap().history), errors);
    }
    let knows_both = async || {
        let history = inspector.report(&id).await.unwrap().history;
        let heard = history.entries.iter().flat_map(|entry| match &entry.what {
            Happening::Branches { failures, .. } => failures.clone(),
            _ => Vec::new(),
        });
        heard.map(|failure| failure.step().to_owned()).collect::<HashSet<_>>().len() == 2
    };
    eventually("both failures in the parent", knows_both).await;
    assert_eq!(inspector.report(&id).await.unwrap().summary.status, Status::Compensating);
    assert!(rig.calls_of("undo open").is_empty());
}

async fn nested_forks_join_in_input_order_on_two_nodes(db: TestDb) {
    let rig = Rig::with(db, forking).await;
    let other = rig.another_node().await;
    rig.script("stock 1", [Act::Pause(None)]);
    rig.script("reward 2", [Act::Retryable]);
    let run = start::<Bulk>(&rig, &[" 1", " 2"]).await;

    let paused = rig.reached("stock 1", 1).await;
    rig.reached("settle 2", 1).await;
    other.resume::<Stock>(&paused.resume_token, Reply::Paid).await.unwrap();

    let trail = run.wait().await.unwrap().into_state().trail.join(", ");
    let expected = "spread, open 1, stock 1, stock 1, shipment 1, coupon 1, reward 1, settle 1, \
        open 2, stock 2, shipment 2, coupon 2, reward 2, settle 2, gather";
    assert_eq!(trail, expected);
    assert!(rig.all_calls().iter().all(|call| call.business_key == KEY));
}

async fn sibling_paused_forever_does_not_hang_a_failed_fork(db: TestDb) {
    let rig = Rig::with(db, forking).await;
    rig.always("shipment", Act::Pause(None));
    rig.always("reward", Act::Fatal);
    rig.close("reward");
    let run = start::<Split>(&rig, &[]).await;
    rig.reached("shipment", 1).await;

    rig.open("reward");

    let done = run.wait().await.unwrap();
    assert_eq!(done.failure().unwrap().cause(), Cause::Branch);
    assert!(rig.only("undo shipment").in_doubt);
    assert_eq!(rig.calls().last().unwrap(), "undo open");
    assert_eq!(rig.only("undo open").hints["refused-by"], "reward");
}

async fn wide_fork_runs_within_a_small_concurrency_limit(db: TestDb) {
    let rig = Rig::with(db, |engine, world| forking(engine, world).concurrency(32)).await;
    rig.latency(|| Duration::from_millis(1));
    let labels: Vec<_> = (0..1500).map(|n| format!(" {n}")).collect();

    let run = start::<Show>(&rig, &labels.iter().map(String::as_str).collect::<Vec<_>>()).await;

    let trail = run.wait().await.unwrap().into_state().trail;
    let issued = labels.iter().map(|label| format!("issue{label}"));
    assert_eq!(trail[1..=labels.len()], issued.collect::<Vec<_>>());
    assert!((2..=32).contains(&rig.peak("*")), "{} ran at once", rig.peak("*"));
}

async fn empty_fork_joins_at_once(db: TestDb) {
    let rig = Rig::with(db, forking).await;

    let done = start::<Bulk>(&rig, &[]).await.wait().await.unwrap();

    assert_eq!(done.state().trail, ["spread", "gather"]);
}

async fn cancel_of_the_root_undoes_nested_branches(db: TestDb) {
    let rig = Rig::with(db, |engine, world| forking(engine, world).concurrency(1)).await;
    rig.always("reward 2", Act::Pause(None));
    let run = start::<Bulk>(&rig, &[" 1", " 2"]).await;
    sleep(SECOND).await;
    let forward = rig.calls().len();

    rig.engine.cancel(run.id(), "changed my mind").await.unwrap();

    assert_eq!(run.wait().await.unwrap().failure().unwrap().cause(), Cause::Cancelled);
    let undone = &rig.calls()[forward..];
    assert_eq!(undone.iter().collect::<HashSet<_>>().len(), 10, "{undone:?}");
    assert!(undone.len() == 10 && undone.iter().all(|call| call.starts_with("undo ")));
}

async fn branch_is_provisional_until_its_root_ends(db: TestDb) {
    let setup = |engine, world: &World| forking(engine, world).listener::<Goods>(world.clone());
    let rig = Rig::with(db, setup).await;
    rig.script("settle", [Act::Pause(None), Act::Fatal]);
    let run = start::<Split>(&rig, &[]).await;
    let token = rig.reached("settle", 1).await.resume_token.clone();
    sleep(MINUTE).await;
    let goods = branches_of(&rig, run.id()).await.remove(0);

    assert!(!rig.notices().contains(&"on_finished".to_owned()));
    assert_eq!(rig.engine.operator("ada").purge(Duration::ZERO).await, Ok(0));
    assert_matches!(rig.engine.cancel(&goods, "why not").await, Err(Error::Refused(_)));
    rig.reply(&token, Reply::Declined).await;

    let last = rig.hears("on_finished").await;
    assert_eq!((last.saga_id, last.status), (goods, Status::Compensated));
}

/// `reward` fails once the other branch has finished, and then `undo coupon` needs a person.
async fn with_a_stopped_branch(db: TestDb) -> (Rig, Run<Split>, SagaId) {
    let rig = Rig::with(db, forking).await;
    rig.on("reward", |_| async {
        sleep(SECOND).await;
        Act::Fatal
    });
    rig.script("undo coupon", [Act::Manual]);
    let run = start::<Split>(&rig, &[]).await;
    sleep(MINUTE).await;
    let perks = branches_of(&rig, run.id()).await.remove(1);
    (rig, run, perks)
}

async fn stopped_branch_holds_its_parent_and_no_sibling_is_undone_twice(db: TestDb) {
    let (rig, run, perks) = with_a_stopped_branch(db).await;
    assert_eq!(run.snapshot().await.unwrap().waiting(), Some(Waiting::Branches));
    let held = rig.calls().len();

    rig.engine.operator("ada").retry(&perks, "it is back").await.unwrap();

    assert_eq!(run.wait().await.unwrap().status(), Status::Compensated);
    assert_eq!(rig.calls()[held..], ["undo coupon", "undo open"]);
    assert_eq!((rig.calls_of("undo shipment").len(), rig.calls_of("undo stock").len()), (1, 1));
}

async fn resolved_branch_keeps_its_parent_from_reading_compensated(db: TestDb) {
    let (rig, run, perks) = with_a_stopped_branch(db).await;
    let ada = rig.engine.operator("ada");

    let token = ada.hold(&perks, "looking").await.unwrap();
    let abandoned = ada.end_hold(&perks, &token, HoldExit::Resolve, "let it stand").await.unwrap();

    assert_eq!(abandoned, ["coupon"]);
    assert_eq!(run.wait().await.unwrap().status(), Status::Resolved);
    assert_eq!(rig.calls().last().unwrap(), "undo open");
}

async fn branches_past_a_pivot_are_retried_and_never_undone(db: TestDb) {
    let rig = Rig::with(db, forking).await;
    rig.script("issue 2", [Act::Unknown, Act::Manual]);
    let run = start::<Show>(&rig, &[" 1", " 2"]).await;
    sleep(MINUTE).await;
    assert_eq!(rig.engine.cancel(run.id(), "too slow").await, Err(Refusal::PastPivot.into()));

    let second = branches_of(&rig, run.id()).await.remove(1);
    rig.engine.operator("ada").retry(&second, "it is back").await.unwrap();

    let done = run.wait().await.unwrap();
    assert_eq!(done.state().trail, ["sell", "issue 1", "issue 2", "seat"]);
    assert_eq!((rig.calls_of("issue 1").len(), rig.calls_of("issue 2").len()), (1, 3));
}

async fn fork_past_the_limit_stops_for_a_person(db: TestDb) {
    let rig = Rig::with(db, forking).await;

    let done = start::<Show>(&rig, &[""; 10_001]).await.wait().await.unwrap();

    assert_eq!(done.status(), Status::FailedManual);
    assert!(done.failure().unwrap().message().contains("10001 branches, and the limit is 10000"));
    assert_eq!(rig.calls(), ["sell"]);
}
