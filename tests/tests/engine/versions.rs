//! Versions side by side, changed graphs, and moving an instance.

use saga_core::ResumeToken;

use crate::support::*;

on_every_store!(
    changed_graph_under_a_paused_saga_is_refused_with_the_difference,
    paused_saga_finishes_on_its_own_version_beside_a_new_one,
    migrated_saga_keeps_its_keys_callbacks_and_undo,
);
on_stores!([memory]:
    changed_graph_is_accepted_once_nothing_depends_on_it,
    builder_names_the_version_that_new_sagas_start_on,
    node_leaves_alone_a_version_that_it_does_not_have,
    migration_that_would_lose_a_step_or_cut_an_attempt_is_refused,
    migration_converts_to_another_state_type,
);

command!(Hold(in_doubt = revert) next(Bill));
command!(Bill(in_doubt = revert) next());
command!(BillV2(name = "bill", in_doubt = revert) next(Thank));
forward!(Thank: Query(query) next());

scripted_saga!(Sale(name = "sale", version = 1) { hold: Hold, bill: Bill });
scripted_saga!(Edited(name = "sale", version = 1) { hold: Hold, bill: BillV2, thank: Thank });
scripted_saga!(SaleV2(name = "sale", version = 2) { hold: Hold, bill: BillV2, thank: Thank });
scripted_saga!(NoHold(name = "sale", version = 3) { bill: Bill });

fn both(engine: EngineBuilder, world: &World) -> EngineBuilder {
    engine.saga(Sale::new(world)).saga(SaleV2::new(world))
}

async fn paused_on_version_1(db: TestDb) -> (Rig, ResumeToken) {
    let rig = Rig::with(db, |engine, world| engine.saga(Sale::new(world))).await;
    rig.script("bill", [Act::Pause(None)]);
    let run = rig.engine.start::<Sale>(KEY, Order::via(&["bill"])).await.unwrap();
    run.wait_idle().await.unwrap();
    let token = rig.only("bill").resume_token.clone();
    (rig, token)
}

async fn unfinished(rig: &Rig) -> Vec<(u32, u64)> {
    let counts = rig.engine.inspector().unfinished().await.unwrap();
    counts.iter().filter(|count| count.saga == "sale").map(|it| (it.version, it.total)).collect()
}

async fn changed_graph_under_a_paused_saga_is_refused_with_the_difference(db: TestDb) {
    let (rig, _) = paused_on_version_1(db).await;

    let refused = rig.db.engine().await.saga(Edited::new(&rig)).build().await.unwrap_err();

    let Error::GraphChanged { version: 1, unfinished: 1, difference, .. } = &refused else {
        panic!("{refused}")
    };
    assert!(difference.lines().any(|line| line.contains("+ ") && line.contains("thank")));
    assert!(refused.to_string().ends_with("give the changed saga a new version."), "{refused}");
}

async fn changed_graph_is_accepted_once_nothing_depends_on_it(db: TestDb) {
    let (mut rig, token) = paused_on_version_1(db).await;
    rig.reply(&token, Reply::Paid).await;
    let before = rig.find::<Sale>().await.wait().await.unwrap();

    rig.deploy(|engine, world| engine.saga(Edited::new(world))).await;

    assert_eq!(rig.find::<Edited>().await.wait().await.unwrap().history(), before.history());
}

async fn paused_saga_finishes_on_its_own_version_beside_a_new_one(db: TestDb) {
    let (mut rig, token) = paused_on_version_1(db).await;

    rig.deploy(both).await;

    let new = rig.engine.start::<Sale>("new", Order::via(&["bill", "thank"])).await.unwrap();
    assert_eq!(new.wait_idle().await.unwrap().version(), 2);
    assert_eq!(unfinished(&rig).await, [(1, 1), (2, 1)]);
    let again = rig.engine.start::<SaleV2>(KEY, Order::via(&["bill"])).await.unwrap();
    rig.reply(&token, Reply::Paid).await;
    let old = again.wait().await.unwrap();
    assert_eq!((old.id(), old.status(), old.version()), (token.saga_id(), Status::Succeeded, 1));
    assert_eq!(unfinished(&rig).await, [(1, 0), (2, 1)]);
}

async fn builder_names_the_version_that_new_sagas_start_on(db: TestDb) {
    let rig = Rig::with(db, |engine, world| both(engine, world).start_on::<Sale>()).await;

    let run = rig.engine.start::<SaleV2>(KEY, Order::default()).await.unwrap();

    assert_eq!(run.wait().await.unwrap().version(), 1);
    assert_eq!(rig.only("hold").definition_version, 1);
}

async fn node_leaves_alone_a_version_that_it_does_not_have(db: TestDb) {
    let (mut rig, token) = paused_on_version_1(db).await;
    rig.deploy(|engine, world| engine.saga(SaleV2::new(world))).await;

    assert_eq!(rig.reply(&token, Reply::Paid).await, Delivery::Accepted);
    sleep(MINUTE).await;

    assert_eq!(rig.calls(), ["hold", "bill"]);
    rig.deploy(both).await;
    assert_eq!(rig.find::<Sale>().await.wait().await.unwrap().status(), Status::Succeeded);
}

async fn migrated_saga_keeps_its_keys_callbacks_and_undo(db: TestDb) {
    let (mut rig, token) = paused_on_version_1(db).await;
    rig.deploy(|engine, world| both(engine, world).client_only()).await;
    rig.reply(&token, Reply::Paid).await;
    rig.always("thank", Act::Fatal);
    let convert = |old| Order { note: "moved".into(), route: ["thank".into()].into(), ..old };

    for _ in 0..2 {
        rig.engine.migrate::<Sale, SaleV2>(token.saga_id(), convert).await.unwrap();
    }
    rig.deploy(|engine, world| engine.saga(SaleV2::new(world))).await;

    let done = rig.find::<SaleV2>().await.wait().await.unwrap();
    assert_eq!(rig.calls(), ["hold", "bill", "bill", "thank", "undo bill", "undo hold"]);
    let (bills, undo) = (rig.calls_of("bill"), rig.only("undo hold"));
    assert_eq!((&bills[1].key, &bills[1].wake), (&bills[0].key, &Wake::Resumed(Reply::Paid)));
    assert_eq!(undo.forward_key.as_ref(), Some(&rig.only("hold").key));
    assert_eq!(undo.other_state.unwrap().note, "moved");
    let moved = Happening::Migrated { version: 2 };
    assert_eq!(done.history().entries.iter().filter(|entry| entry.what == moved).count(), 1);
}

async fn migration_that_would_lose_a_step_or_cut_an_attempt_is_refused(db: TestDb) {
    let (mut rig, token) = paused_on_version_1(db).await;
    rig.deploy(|engine, world| both(engine, world).saga(NoHold::new(world))).await;
    let id = token.saga_id();

    let lossy = rig.engine.migrate::<Sale, NoHold>(id, |order| order).await.unwrap_err();
    rig.close("bill");
    rig.reply(&token, Reply::Paid).await;
    let busy = rig.engine.migrate::<Sale, SaleV2>(id, |order| order).await.unwrap_err();
    rig.open("bill");

    assert!(lossy.to_string().contains("it must keep `hold`"), "{lossy}");
    assert_eq!(busy, Refusal::Running.into());
    assert_eq!(rig.find::<Sale>().await.wait().await.unwrap().version(), 1);
}

#[derive(Serialize, Deserialize, SagaState)]
struct Invoice {
    lines: usize,
}

#[saga(name = "sale", version = 4)]
struct Invoicing {
    #[start]
    bill: BillInvoice,
}

#[saga_executor(command, name = "bill", state = Invoice, resume = Reply, in_doubt = manual)]
struct BillInvoice;

impl Command for BillInvoice {
    async fn process(&self, invoice: &mut Invoice, step: Step<Self>) -> StepResult<Self> {
        invoice.lines += 10;
        Ok(step.complete("BILLED"))
    }

    async fn revert(&self, _: &Invoice, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("CREDITED"))
    }
}

async fn migration_converts_to_another_state_type(db: TestDb) {
    let mut rig = Rig::with(db, |engine, world| engine.saga(NoHold::new(world))).await;
    rig.always("bill", Act::Pause(None));
    let old = rig.engine.start::<NoHold>(KEY, Order::default()).await.unwrap();
    old.wait_idle().await.unwrap();
    rig.deploy(|engine, world| {
        engine.saga(NoHold::new(world)).saga(Invoicing { bill: BillInvoice })
    })
    .await;

    let convert = |order: Order| Invoice { lines: order.trail.len() };
    let run = rig.engine.migrate::<NoHold, Invoicing>(old.id(), convert).await.unwrap();
    rig.reply(&rig.only("bill").resume_token, Reply::Paid).await;

    assert_eq!(run.wait().await.unwrap().state().lines, 11);
    let outdated = rig.engine.start::<NoHold>("new", Order::default()).await.unwrap_err();
    assert_eq!(outdated, Error::NotCurrent { saga: "sale", current: 4 });
}
