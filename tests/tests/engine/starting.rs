//! One saga for each business key, and handles on it.

use std::collections::HashSet;

use futures_util::{FutureExt, future::join_all};
use saga_core::SagaId;

use crate::support::*;

on_every_store!(
    same_key_and_input_is_the_same_saga_whatever_the_map_order,
    same_key_with_another_input_conflicts,
    fifty_racing_starts_on_two_nodes_make_one_saga,
    business_keys_are_exact_bytes,
    saga_is_found_by_key_or_id_under_its_own_name_only,
    another_node_waits_for_a_saga_that_it_does_not_run,
);
on_stores!([memory]:
    start_is_stored_before_the_first_step,
    dropped_start_does_not_strand_the_saga,
    dropped_wait_and_run_do_not_cancel_the_saga,
    unregistered_saga_is_refused,
    route_is_chosen_at_run_time,
);

async fn same_key_and_input_is_the_same_saga_whatever_the_map_order(db: TestDb) {
    let rig = Rig::new(db).await;
    let order = || Order {
        items: (0..40).map(|n| (format!("sku-{n}"), n)).collect(),
        ..Order::via(&["pay"])
    };
    let first = rig.engine.start::<Shop>(KEY, order()).await.unwrap();
    first.wait().await.unwrap();

    let second = rig.engine.start::<Shop>(KEY, order()).await.unwrap();

    assert_eq!(second.id(), first.id());
    assert_eq!(second.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(rig.calls(), ["create", "pay"]);
}

async fn same_key_with_another_input_conflicts(db: TestDb) {
    let rig = Rig::new(db).await;
    let first = rig.run(&["look", "pay"]).await;

    let second = rig.engine.start::<Shop>(KEY, Order::via(&["pay", "look"])).await;

    assert_eq!(second.unwrap_err(), Error::KeyConflict { existing: first.id().clone() });
    assert_eq!(rig.calls(), ["create", "look", "pay"]);
}

async fn fifty_racing_starts_on_two_nodes_make_one_saga(db: TestDb) {
    let rig = Rig::new(db).await;
    let nodes = [rig.engine.clone(), rig.another_node().await];

    let starts = (0..50).map(|n| nodes[n % 2].start::<Shop>(KEY, Order::via(&["pay"])));
    let runs: Vec<_> = join_all(starts).await.into_iter().map(Result::unwrap).collect();

    assert_eq!(runs.iter().map(Run::id).collect::<HashSet<_>>().len(), 1);
    for run in &runs {
        assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    }
    assert_eq!(rig.calls(), ["create", "pay"]);
}

async fn business_keys_are_exact_bytes(db: TestDb) {
    let rig = Rig::new(db).await;
    let keys = ["a", "A", "á", "a\u{301}", "a ", " a", "a\0", "a\0b", "%", "a'--", "🙂", "🙃"];
    let mut ids = Vec::new();
    for key in keys {
        let run = rig.engine.start::<Shop>(key, Order::default()).await.unwrap();
        ids.push(run.wait().await.unwrap().id().clone());
    }

    let seen: Vec<_> = rig.all_calls().iter().map(|call| call.business_key.clone()).collect();
    assert_eq!(seen, keys);
    for (key, id) in keys.iter().zip(&ids) {
        assert_eq!(rig.engine.find::<Shop>(key).await.unwrap().unwrap().id(), id);
    }
}

async fn saga_is_found_by_key_or_id_under_its_own_name_only(db: TestDb) {
    let rig = Rig::with(db, |engine, world| engine.saga(BrandedShop::new(world))).await;
    let (engine, id) = (&rig.engine, rig.run(&[]).await.id().clone());

    let by_id = engine.find_by_id::<Shop>(&id).await.unwrap().unwrap();
    assert_eq!(by_id.wait().await.unwrap().business_key(), KEY);
    assert_eq!(rig.find::<Shop>().await.id(), &id);
    assert!(engine.find::<Shop>("order-2").await.unwrap().is_none());
    assert!(engine.find_by_id::<Shop>(&SagaId::generate()).await.unwrap().is_none());
    assert!(engine.find_by_id::<BrandedShop>(&id).await.unwrap().is_none());
    assert!(engine.find::<BrandedShop>(KEY).await.unwrap().is_none());
    assert_ne!(engine.start::<BrandedShop>(KEY, Order::default()).await.unwrap().id(), &id);
}

async fn another_node_waits_for_a_saga_that_it_does_not_run(db: TestDb) {
    let rig = Rig::new(db).await;
    let client = rig.db.engine().await.declare::<Shop>().build().await.unwrap();

    let run = client.start::<Shop>(KEY, Order::via(&["pay"])).await.unwrap();

    assert_eq!(run.wait().await.unwrap().state().trail, ["create", "pay"]);
}

async fn start_is_stored_before_the_first_step(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.store.on_commit(|_| Some(Fault::Delay(SECOND)));
    let began = Instant::now();
    rig.close("create");

    rig.start(&["pay"]).await;

    assert!(rig.reached("create", 1).await.at >= began + SECOND);
    rig.restart().await;
    rig.open("create");
    assert_eq!(rig.outcome().await.state().trail, ["create", "pay"]);
}

async fn dropped_start_does_not_strand_the_saga(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.store.on_commit(|_| Some(Fault::Delay(SECOND)));

    assert!(rig.start(&["pay"]).now_or_never().is_none());

    rig.reached("pay", 1).await;
    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
}

async fn dropped_wait_and_run_do_not_cancel_the_saga(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.close("create");
    let run = rig.start(&["pay"]).await;

    tokio::time::timeout(SECOND, run.wait()).await.unwrap_err();
    drop(run);
    rig.open("create");

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(rig.calls(), ["create", "pay"]);
}

async fn unregistered_saga_is_refused(db: TestDb) {
    let rig = Rig::new(db).await;

    let refused = rig.engine.start::<RushShop>(KEY, Order::default()).await.unwrap_err();

    assert_eq!(refused, Error::NotRegistered { saga: "rush-shop", version: 1 });
}

async fn route_is_chosen_at_run_time(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("look", Act::Write(|order| order.route = ["book".to_owned()].into()));

    let done = rig.run(&["look", "pay"]).await;

    assert_eq!(rig.calls(), ["create", "look", "book"]);
    assert_eq!(done.history().step_status("pay"), StepStatus::Pending);
}
