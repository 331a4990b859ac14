//! A write that arrives while its saga is being purged leaves nothing behind.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use saga_core::store::{CommitOutcome, Store};
use saga_tests::on_stores;
use sea_orm::{ConnectionTrait, TransactionTrait};

use crate::support::*;

// SQLite has one writer at a time.
on_stores!([postgres, mysql]: late_step_is_refused_during_a_purge);

async fn late_step_is_refused_during_a_purge(db: TestDb) {
    let rig = Rig::new(db).await;
    let writes = Arc::new(Mutex::new(Vec::new()));
    let seen = writes.clone();
    rig.store.on_commit(move |batch| {
        seen.lock().extend_from_slice(batch);
        None
    });
    rig.run(&["reserve", "reserve", "reserve"]).await;
    // Without a projection, it does not wait for the purge's lock on `instances`.
    let late = writes.lock().iter().find(|write| write.appends[0].projection.is_none()).cloned();
    let mut rival = Arc::unwrap_or_clone(late.unwrap());
    rival.appends[0].record.id += 1;
    let late = [Arc::new(rival)];

    let connection = rig.db.connection().await;
    let purge = connection.begin().await.unwrap();
    for table in ["saga_journal", "saga_instances"] {
        purge.execute_unprepared(&format!("DELETE FROM {table}")).await.unwrap();
    }
    let (outcomes, ()) = tokio::join!(rig.store.commit(&late), async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        purge.commit().await.unwrap();
    });

    assert_eq!(outcomes.unwrap(), [CommitOutcome::Conflict]);
    let left = connection.execute_unprepared("DELETE FROM saga_journal").await.unwrap();
    assert_eq!(left.rows_affected(), 0);
}
