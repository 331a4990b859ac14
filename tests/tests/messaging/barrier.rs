use std::{assert_matches, collections::HashMap, future::pending, time::Duration};

use saga_core::{Envelope, Json, StepKey};
use saga_store_seaorm::{Barrier, BarrierError, Reply, SeaOrmStore};
use saga_tests::{TestDb, eventually, on_every_database, on_stores, server_url};
use sea_orm::ConnectionTrait;
use tokio::sync::Notify;

use crate::service::{NOTHING, headers, ledger, open, undo_of, write};

on_every_database!(
    a_duplicate_gets_the_first_result_and_runs_nothing,
    a_key_with_another_request_is_a_conflict,
    a_refusal_is_rolled_back_and_remembered,
    failed_work_is_rolled_back_and_runs_again,
    a_dropped_call_leaves_nothing,
    an_undo_runs_once_on_the_stored_result,
    a_failed_undo_leaves_the_effect_and_runs_again,
    an_undo_that_comes_first_refuses_the_late_call,
    confirm_tells_the_truth_and_keeps_it_true,
    keys_are_exact_bytes_within_one_operation,
    what_cannot_be_stored_is_refused_with_no_effect,
    a_database_error_shows_no_value,
    only_old_records_of_one_operation_are_purged,
);
on_stores!([postgres]: work_that_swallows_a_fatal_error_does_not_count);

pub async fn reserve(barrier: &Barrier, key: &str, amount: u32) -> Result<u32, BarrierError> {
    barrier
        .run(&key.into(), &amount, async |transaction| {
            write(transaction, &format!("{key} +{amount}")).await?;
            Ok(Reply::Done(amount))
        })
        .await
}

pub async fn release(barrier: &Barrier, key: &str) -> Result<(), BarrierError> {
    let undone = barrier
        .undo(&undo_of(key), async |transaction, amount: u32| {
            write(transaction, &format!("{key} -{amount}")).await
        })
        .await;
    undone.map(drop)
}

async fn stock(db: &TestDb) -> (SeaOrmStore, Barrier) {
    let store = open(db).await;
    (store.clone(), store.barrier("stock.reserve"))
}

async fn a_duplicate_gets_the_first_result_and_runs_nothing(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    assert_eq!(reserve(&barrier, "a", 3).await.unwrap(), 3);
    let (_, restarted) = stock(&db).await;
    let again = restarted.run::<u32>(&"a".into(), &3, async |_| panic!("it ran again")).await;
    assert_eq!(again.unwrap(), 3);
    assert_eq!(ledger(&store).await, ["a +3"]);
}

async fn a_key_with_another_request_is_a_conflict(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    let call = async |request: &str| {
        let request = Json::from_slice(request.as_bytes()).unwrap();
        barrier
            .run(&"a".into(), &request, async |on| write(on, "done").await.map(Reply::Done))
            .await
    };
    call(r#"{"sku":"x","count":1}"#).await.unwrap();
    call("{ \"count\": 1,\r\n \"sku\": \"x\" }").await.unwrap();
    assert_matches!(call(r#"{"sku":"x","count":2}"#).await, Err(BarrierError::Conflict));
    assert_eq!(ledger(&store).await, ["done"]);
}

async fn a_refusal_is_rolled_back_and_remembered(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    let first = barrier
        .run::<u32>(&"a".into(), &3, async |transaction| {
            write(transaction, "half done").await?;
            Ok(Reply::refused("OUT_OF_STOCK"))
        })
        .await;
    release(&barrier, "a").await.unwrap();
    for answer in [first, reserve(&barrier, "a", 3).await] {
        assert_matches!(answer, Err(BarrierError::Refused(why)) if why == "OUT_OF_STOCK");
    }
    assert_eq!(barrier.confirm::<u32>(&"a".into()).await.unwrap(), None);
    assert_eq!(ledger(&store).await, NOTHING);
}

async fn failed_work_is_rolled_back_and_runs_again(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    let failed = barrier
        .run::<u32>(&"a".into(), &3, async |transaction| {
            write(transaction, "half done").await?;
            Err("the scale is off".into())
        })
        .await;
    assert_matches!(failed, Err(BarrierError::Failed(_)));
    reserve(&barrier, "a", 3).await.unwrap();
    assert_eq!(ledger(&store).await, ["a +3"]);
}

async fn a_dropped_call_leaves_nothing(db: TestDb) {
    let ((store, barrier), key, written) = (stock(&db).await, StepKey::from("a"), Notify::new());
    let stuck = barrier.run::<u32>(&key, &3, async |transaction| {
        write(transaction, "half done").await?;
        written.notify_one();
        pending().await
    });
    tokio::select! {
        answer = stuck => panic!("it ended: {answer:?}"),
        () = written.notified() => {}
    }
    reserve(&barrier, "a", 3).await.unwrap();
    assert_eq!(ledger(&store).await, ["a +3"]);
}

async fn an_undo_runs_once_on_the_stored_result(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    reserve(&barrier, "a", 3).await.unwrap();
    release(&barrier, "a").await.unwrap();
    release(&barrier, "a").await.unwrap();
    assert_matches!(reserve(&barrier, "a", 3).await, Err(BarrierError::Cancelled));
    assert_eq!(ledger(&store).await, ["a +3", "a -3"]);
}

async fn a_failed_undo_leaves_the_effect_and_runs_again(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    reserve(&barrier, "a", 3).await.unwrap();
    let failed = barrier
        .undo(&undo_of("a"), async |transaction, _: u32| {
            write(transaction, "half undone").await?;
            Err("the scale is off".into())
        })
        .await;
    assert_matches!(failed, Err(BarrierError::Failed(_)));
    let mistyped = barrier.undo(&undo_of("a"), async |_, _: String| Ok(())).await;
    assert_matches!(mistyped, Err(BarrierError::Json(_)));
    assert_eq!(barrier.confirm(&"a".into()).await.unwrap(), Some(3));
    release(&barrier, "a").await.unwrap();
    assert_eq!(ledger(&store).await, ["a +3", "a -3"]);
}

async fn an_undo_that_comes_first_refuses_the_late_call(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    release(&barrier, "a").await.unwrap();
    assert_matches!(reserve(&barrier, "a", 3).await, Err(BarrierError::Cancelled));
    release(&barrier, "a").await.unwrap();
    assert_eq!(ledger(&store).await, NOTHING);
}

async fn confirm_tells_the_truth_and_keeps_it_true(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    let confirm = async |key: &str| barrier.confirm::<u32>(&key.into()).await.unwrap();
    reserve(&barrier, "early", 3).await.unwrap();
    assert_eq!((confirm("early").await, confirm("late").await), (Some(3), None));
    assert_matches!(reserve(&barrier, "late", 3).await, Err(BarrierError::Cancelled));
    release(&barrier, "early").await.unwrap();
    assert_eq!(confirm("early").await, None);
    assert_eq!(ledger(&store).await, ["early +3", "early -3"]);
}

async fn keys_are_exact_bytes_within_one_operation(db: TestDb) {
    let (store, longest) = (open(&db).await, "k".repeat(1024));
    let keys = ["a", "A", "á", "a ", "a\0", "'; DROP TABLE ledger; -- ? {now}", &longest];
    let calls =
        ["stock", "Stock"].into_iter().flat_map(|operation| keys.map(|key| (operation, key)));
    for (number, (operation, key)) in calls.enumerate() {
        let answer =
            store.barrier(operation).run(&key.into(), &(), async |_| Ok(Reply::Done(number))).await;
        assert_eq!(answer.unwrap(), number, "{key:?}");
    }
}

async fn what_cannot_be_stored_is_refused_with_no_effect(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    for key in [String::new(), "k".repeat(1025)] {
        let refused = reserve(&barrier, &key, 3).await;
        assert_matches!(refused, Err(BarrierError::BadSize { what: "key", .. }));
    }
    let large = barrier
        .run(&"a".into(), &(), async |transaction| {
            write(transaction, "large").await.map(|()| Reply::Done("x".repeat(4 << 20)))
        })
        .await;
    assert_matches!(large, Err(BarrierError::BadSize { what: "result", .. }));
    let unwritable = barrier
        .run(&"a".into(), &(), async |transaction| {
            write(transaction, "unwritable")
                .await
                .map(|()| Reply::Done(HashMap::from([((1, 2), 3)])))
        })
        .await;
    assert_matches!(unwritable, Err(BarrierError::Json(_)));
    let forward = Envelope::from_headers(headers("a")).unwrap();
    let misrouted = barrier.undo(&forward, async |_, (): ()| Ok(())).await;
    assert_matches!(misrouted, Err(BarrierError::NotACompensation));
    assert_eq!(ledger(&store).await, NOTHING);
}

async fn a_database_error_shows_no_value(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    let create = "CREATE TABLE cards (number VARCHAR(20) PRIMARY KEY)";
    store.connection().execute_unprepared(create).await.unwrap();
    let failed = barrier
        .run(&"a".into(), &(), async |transaction| {
            transaction.execute_unprepared("INSERT INTO cards VALUES ('4242'), ('4242')").await?;
            Ok(Reply::Done(()))
        })
        .await;
    let shown = format!("{0} {0:?}", failed.unwrap_err());
    assert!(shown.contains("a unique key is taken") && !shown.contains("4242"), "{shown}");
}

/// PostgreSQL answers COMMIT with success even though it rolls such a transaction back.
async fn work_that_swallows_a_fatal_error_does_not_count(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    let careless = barrier
        .run(&"a".into(), &3, async |transaction| {
            write(transaction, "lost").await?;
            transaction.execute_unprepared("SELECT 1 / 0").await.ok();
            Ok(Reply::Done(3))
        })
        .await;
    assert_matches!(careless, Err(BarrierError::Database(_)));
    reserve(&barrier, "a", 3).await.unwrap();
    assert_eq!(ledger(&store).await, ["a +3"]);
}

async fn only_old_records_of_one_operation_are_purged(db: TestDb) {
    let (store, barrier) = stock(&db).await;
    let other = store.barrier("other");
    reserve(&other, "b", 1).await.unwrap();
    reserve(&barrier, "a", 3).await.unwrap();
    release(&barrier, "never").await.unwrap();
    for keep in [Duration::from_secs(3600), Duration::MAX] {
        assert_eq!(barrier.purge(keep).await.unwrap(), 0);
    }
    let mut purged = 0;
    eventually("both records go", async || {
        purged += barrier.purge(Duration::ZERO).await.unwrap();
        purged == 2
    })
    .await;
    reserve(&other, "b", 1).await.unwrap();
    reserve(&barrier, "a", 3).await.unwrap();
    assert_eq!(ledger(&store).await, ["a +3", "a +3", "b +1"]);
}

#[tokio::test]
async fn it_works_behind_a_pooler_in_a_schema_of_its_own() {
    let Some(url) = server_url("SAGA_TEST_PGBOUNCER_URL") else { return };
    let Some(db) = TestDb::create(saga_tests::Backend::Postgres).await else { return };
    let (direct, mut pooled) = (open(&db).await, reqwest::Url::parse(&url).unwrap());
    pooled.set_path(reqwest::Url::parse(db.url()).unwrap().path());
    let options = SeaOrmStore::options().transaction_pooler().schema("stock");
    let barrier = options.connect(pooled).await.unwrap().barrier("stock.reserve");
    for _ in 0..2 {
        reserve(&barrier, "a", 3).await.unwrap();
    }
    release(&barrier, "a").await.unwrap();
    assert_eq!(ledger(&direct).await, ["a +3", "a -3"]);
}
