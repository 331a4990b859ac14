//! One statement a batch, at the server's default durability.

use anyhow::Result;
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DbBackend, Statement, Value,
};

use super::batch::Batch;
use super::writer::Backend;

const SCHEMA: &str = "
    CREATE TABLE instance (id bigint PRIMARY KEY, key text NOT NULL UNIQUE, status text NOT NULL);
    CREATE TABLE journal (
        saga bigint, position integer, event text NOT NULL, state text NOT NULL,
        PRIMARY KEY (saga, position)
    )";

// The status update is an upsert because that always goes through the index. A prepared UPDATE
// that was planned on the empty table can keep its sequential scan as the table grows.
const COMMIT: &str = "
    WITH started AS (
        INSERT INTO instance SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[])
    ), finished AS (
        INSERT INTO instance SELECT * FROM unnest($4::bigint[], $5::text[], $6::text[])
        ON CONFLICT (id) DO UPDATE SET status = excluded.status
    )
    INSERT INTO journal SELECT * FROM unnest($7::bigint[], $8::integer[], $9::text[], $10::text[])";

pub struct Postgres(DatabaseConnection);

impl Backend for Postgres {
    async fn open(url: &str) -> Result<Self> {
        let mut options = ConnectOptions::new(url);
        // The pool pings a connection on release; a second one keeps that off the commit's path.
        options.max_connections(2).test_before_acquire(false).sqlx_logging(false);
        let database = Database::connect(options).await?;
        database.execute_unprepared(SCHEMA).await?;
        Ok(Self(database))
    }

    async fn commit(&self, batch: Batch) -> Result<()> {
        let mut arrays = Vec::<Value>::new();
        for instances in [batch.started, batch.finished] {
            let (ids, keys, statuses): (Vec<_>, Vec<_>, Vec<_>) =
                instances.into_iter().map(|row| (row.id, row.key, row.status.to_owned())).collect();
            arrays.extend([ids.into(), keys.into(), statuses.into()]);
        }
        let (sagas, positions, events, states): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = batch
            .entries
            .into_iter()
            .map(|row| (row.saga, row.position, row.event.to_owned(), row.state))
            .collect();
        arrays.extend([sagas.into(), positions.into(), events.into(), states.into()]);
        let statement = Statement::from_sql_and_values(DbBackend::Postgres, COMMIT, arrays);
        self.0.execute_raw(statement).await?;
        Ok(())
    }
}
