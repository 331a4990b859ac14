//! Servers and pools that are set not to sync their commits.

use saga_core::StepKey;
use saga_store_seaorm::{Error, Reply};
use sea_orm::{ConnectionTrait, DbBackend, Statement};

use crate::support::*;

on_stores!([postgres]: commits_sync_on_a_database_that_is_set_not_to);
on_stores!([mysql]: server_that_does_not_sync_is_refused_unless_that_is_meant);
on_stores!([sqlite]: shared_pool_on_a_rollback_journal_syncs_its_directory);

async fn commits_sync_on_a_database_that_is_set_not_to(db: TestDb) {
    drop(db.sql_store().await);
    let name = database_name(db.url());
    let refuse_unsynced = ["journal", "barrier"].map(|table| {
        format!(
            "CREATE CONSTRAINT TRIGGER synced AFTER INSERT ON saga_{table} INITIALLY DEFERRED \
            FOR EACH ROW EXECUTE FUNCTION synced();"
        )
    });
    let script = format!(
        "CREATE FUNCTION synced() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            IF current_setting('synchronous_commit') = 'off' THEN RAISE check_violation; END IF; \
            RETURN NEW; END $$; \
        {} ALTER DATABASE {name} SET synchronous_commit = off",
        refuse_unsynced.concat()
    );
    execute(db.url(), &script).await;

    let store = db.sql_store().await;

    succeeds(&Desk::agreeable().boot(1, store.clone()).await, 0).await;
    let key = StepKey::from("one");
    store.barrier("stock.reserve").run(&key, &(), async |_| Ok(Reply::Done(()))).await.unwrap();
}

async fn server_that_does_not_sync_is_refused_unless_that_is_meant(db: TestDb) {
    let (_server, url) = server_to_oneself(&db).await;
    for level in [0, 2] {
        execute(&url, &format!("SET GLOBAL innodb_flush_log_at_trx_commit = {level}")).await;

        let refused: Error = SeaOrmStore::connect(&url).await.unwrap_err();

        assert!(refused.to_string().contains("innodb_flush_log_at_trx_commit"), "{refused}");
    }
    let store = SeaOrmStore::options().allow_unsynced_commits().connect(&url).await.unwrap();
    succeeds(&Desk::agreeable().boot(1, store).await, 0).await;
}

async fn shared_pool_on_a_rollback_journal_syncs_its_directory(db: TestDb) {
    const EXTRA: i64 = 3;
    let pool = db.connection().await;

    SeaOrmStore::new(pool.clone()).await.unwrap();

    let ask = Statement::from_string(DbBackend::Sqlite, "PRAGMA synchronous");
    let level = pool.query_one_raw(ask).await.unwrap().unwrap().try_get_by_index::<i64>(0);
    assert_eq!(level, Ok(EXTRA));
    pool.execute_unprepared("PRAGMA journal_mode = OFF").await.unwrap();
    let refused = SeaOrmStore::new(pool).await.unwrap_err();
    assert!(refused.to_string().contains("journal_mode"), "{refused}");
}
