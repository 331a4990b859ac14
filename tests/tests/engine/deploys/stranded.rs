//! Sagas that no live node can run, and applications that share the tables.

use futures_util::future::join_all;
use saga_core::store::{ReadFrom, Store};

use super::*;

on_every_store!(
    saga_whose_version_is_gone_needs_a_person_until_it_is_back,
    engine_purges_only_its_own_sagas,
);
on_stores!([memory, sqlite]: declined_sagas_cost_nothing_and_hide_no_others);
on_stores!([memory]: stopped_application_strands_nothing, retention_needs_a_saga_of_its_own);

async fn saga_whose_version_is_gone_needs_a_person_until_it_is_back(db: TestDb) {
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;
    let new = site.boot(second_version::saga).await;
    site.pause::<second_version::Purchase>(&new, "second").await;

    assert_eq!(site.stranded(token.saga_id()).await, "no live node has `purchase` version 1");
    assert_eq!(site.queue().await.len(), 1);

    approve(&new, &token).await;
    let _old = site.boot(unchanged::saga).await;
    assert_eq!(site.queue().await, []);
    site.ends(token.saga_id(), Status::Succeeded).await;
}

async fn stopped_application_strands_nothing(db: TestDb) {
    let site = Site::new(db).await;
    site.paused_by(unchanged::saga).await;

    assert_eq!(site.queue().await, []);
}

async fn declined_sagas_cost_nothing_and_hide_no_others(db: TestDb) {
    let site = Site::new(db).await;
    let keys: Vec<_> = (0..1100).map(|number| number.to_string()).collect();
    let new = site.boot(added_field::saga).await;
    let tokens =
        join_all(keys.iter().map(|key| site.pause::<added_field::Purchase>(&new, key))).await;
    new.shutdown(PATIENCE).await;
    let store = site.db.store().await;
    let builder =
        TestDb::engine_on(store.clone()).lease(15 * SECOND).saga(unchanged::saga(&site.bank));
    let old = builder.build().await.unwrap();
    join_all(tokens.iter().map(|token| approve(&old, token))).await;
    let own = site.pause::<unchanged::Purchase>(&old, KEY).await;

    approve(&site.console, &own).await;

    site.ends(own.saga_id(), Status::Succeeded).await;
    let all: Vec<_> =
        tokens.iter().map(|it| (it.saga_id().clone(), ReadFrom::Position(0))).collect();
    let rows = async || store.journals(&all).await.unwrap().concat().len();
    let before = rows().await;
    eventually("a pass that reads no journal", async || {
        store.take_records_read();
        sleep(3 * SECOND).await;
        store.take_records_read() == 0
    })
    .await;
    assert_eq!(rows().await, before);
    let _new = site.boot(added_field::saga).await;
    site.settles().await;
    assert_eq!(site.bank.books().shipped.iter().filter(|it| it["points"] == 17).count(), 1100);
}

async fn engine_purges_only_its_own_sagas(db: TestDb) {
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;
    approve(&site.boot(unchanged::saga).await, &token).await;
    site.ends(token.saga_id(), Status::Succeeded).await;
    let other = Rig::builder(site.db.store().await, &World::default());
    let other =
        other.declare::<unchanged::Purchase>().retention(SECOND / 10).build().await.unwrap();

    other.start::<Shop>(KEY, Order::default()).await.unwrap();

    eventually("a purge", async || other.find::<Shop>(KEY).await.unwrap().is_none()).await;
    assert_eq!(other.operator("ops").purge(Duration::ZERO).await, Ok(0));
    assert!(other.find::<unchanged::Purchase>(KEY).await.unwrap().is_some());
    let operator = site.console.operator("ops");
    assert!(operator.purge(Duration::ZERO).await.unwrap_err().to_string().contains("purge_named"));
    assert_eq!(operator.purge_named(&["purchase"], Duration::ZERO).await, Ok(1));
}

async fn retention_needs_a_saga_of_its_own(db: TestDb) {
    let refused = db.engine().await.declare::<Shop>().retention(MINUTE).build().await;

    assert!(refused.unwrap_err().to_string().contains("`retention` purges only"));
}
