//! Trying a build against the stored sagas.

use saga_core::store::Store;

use super::*;

on_every_store!(preflight_lists_what_a_build_could_not_continue_and_writes_nothing);
on_stores!([memory]: preflight_reads_queued_callbacks);

async fn preflight_lists_what_a_build_could_not_continue_and_writes_nothing(db: TestDb) {
    let site = Site::new(db).await;
    let old = site.boot(unchanged::saga).await;
    let waiting = site.pause::<unchanged::Purchase>(&old, KEY).await;
    approve(&old, &site.pause::<unchanged::Purchase>(&old, "done").await).await;
    eventually("a shipment", async || !site.bank.books().shipped.is_empty()).await;
    old.shutdown(PATIENCE).await;
    let store = site.db.store().await;
    store.on_commit(|_| panic!("a preflight has written"));
    let reasons = async |builder: EngineBuilder| {
        let found = builder.preflight().await.unwrap();
        assert!(found.blocked.iter().all(|blocked| blocked.saga.id == *waiting.saga_id()));
        (found.checked, found.blocked.into_iter().map(|it| it.reason).collect::<String>())
    };
    let (build, bank) = (|| Engine::builder(store.clone()), &site.bank);

    assert_eq!(reasons(build().saga(added_field::saga(bank))).await, (1, String::new()));
    assert_eq!(reasons(build().saga(second_revision::saga(bank))).await, (1, String::new()));
    assert_eq!(reasons(build().declare::<second_version::Purchase>()).await, (0, String::new()));
    assert_eq!(
        reasons(build().saga(renamed_field::saga(bank))).await.1,
        "this build cannot read the state of `purchase`: this code would drop `auth`"
    );
    assert_eq!(
        reasons(build().saga(second_version::saga(bank))).await.1,
        "this build does not have `purchase` version 1"
    );
    assert_eq!((store.graphs().await.unwrap().len(), store.leases().await.unwrap().len()), (1, 0));
}

async fn preflight_reads_queued_callbacks(db: TestDb) {
    use added_callback_field::{Approval, Review};
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;
    site.console
        .resume::<Review>(&token, Approval { by: "ada".into(), limit: Some(5) })
        .await
        .unwrap();

    let found = site.builder(unchanged::saga).await.preflight().await.unwrap().to_string();

    assert!(found.starts_with("1 of 1 unfinished") && found.contains("drop `limit`"), "{found}");
}
