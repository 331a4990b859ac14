//! Keys and erasure.

use std::path::Path;

use saga_tests::{TestDb, clinic, eventually, on_stores};

use crate::{Ran, command, run};

on_stores!([sqlite]: store_is_encrypted_and_its_key_rotated, customer_is_erased);

async fn saga(db: &TestDb, keys: &str, line: &str) -> Ran {
    let arguments: Vec<_> = line.split(' ').collect();
    let mut command = command(Path::new("."), &arguments);
    run(command.env("DATABASE_URL", db.url()).env("SAGA_KEYS", keys)).await
}

async fn store_is_encrypted_and_its_key_rotated(db: TestDb) {
    let engine = clinic::open(db.engine().await).await;
    clinic::admit(&engine, "case-1", "Ida-Marker").await;
    engine.shutdown(saga_tests::PATIENCE).await;
    let first = saga(&db, "", "keys new k1").await.printed();
    let second = saga(&db, "", "keys new k2").await.printed();
    saga(&db, "", "keys new a:b").await.refused(2, "a key's name");
    saga(&db, &first[3..], "list").await.refused(2, "SAGA_KEYS: key number 1");
    saga(&db, "", "keys reencrypt --yes").await.refused(2, "set SAGA_KEYS");
    saga(&db, &first, "keys reencrypt").await.refused(2, "--yes");
    assert!(saga(&db, &first, "keys list").await.printed().contains("not encrypted"));

    saga(&db, &first, "keys reencrypt --yes").await.printed();

    assert!(db.columns_with("Ida-Marker").await.is_empty());
    assert!(saga(&db, &first, "show case-1").await.printed().contains("must come again"));
    let shown = saga(&db, "", "show case-1").await.printed();
    assert!(["RUNNING", "bill", "no keys"].iter().all(|it| shown.contains(it)), "{shown}");
    assert!(saga(&db, "", "list").await.printed().contains("case-1"));
    saga(&db, "", "cancel case-1 -r why").await.refused(1, "no keys");
    saga(&db, &second, "keys reencrypt --yes").await.refused(1, "the key `k1`");

    saga(&db, &format!("{second},{first}"), "keys reencrypt --yes").await.printed();

    let listed = saga(&db, "", "keys list").await.printed();
    assert!(listed.contains("k2") && !listed.contains("k1"), "{listed}");
    assert!(
        saga(&db, &second, "list --where patient=Ida-Marker").await.printed().contains("case-1")
    );
}

async fn customer_is_erased(db: TestDb) {
    let engine = clinic::open(db.engine().await).await;
    clinic::discharge(&clinic::admit(&engine, "case-1", "Ida").await, "paid").await;
    eventually("the tree to settle", async || {
        saga(&db, "", "erase case-1 --dry-run").await.code == 0
    })
    .await;
    clinic::admit(&engine, "case-2", "Ida").await;
    saga(&db, "", "erase -r asked --yes").await.refused(2, "say which sagas");
    saga(&db, "", "erase case-1 -r asked").await.refused(2, "--yes");
    saga(&db, "", "erase Ida -r asked --yes").await.refused(3, "`Ida`");
    assert!(saga(&db, "", "show case-1").await.printed().contains("must come again"));

    let erased = saga(&db, "", "erase --where patient=Ida -r asked --yes").await;

    assert!(erased.out.starts_with("Erased sagas: 1. With them, branches: 2"), "{}", erased.out);
    erased.refused(4, "`case-2`");
    let shown = saga(&db, "", "show case-1").await.printed();
    assert!(shown.contains("erased by ada") && !shown.contains("again"), "{shown}");
}
