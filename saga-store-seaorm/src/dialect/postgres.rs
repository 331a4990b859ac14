//! PostgreSQL, where a whole batch is one statement over arrays.

use async_trait::async_trait;
use sea_orm::{
    ConnectOptions, Database, DatabaseConnection, DbBackend, Value, sea_query::ArrayType,
};

use super::{
    Dialect, Pools, Stage, Syntax,
    arrays::{Array, ArraySql},
};
use crate::{
    error::{Class, DatabaseError, Error},
    options::StoreOptions,
    sql::{Db, Rows, Sql, Type},
    store::batch::Batch,
};

pub(super) struct Postgres;

#[async_trait]
impl Dialect for Postgres {
    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            backend: DbBackend::Postgres,
            quote: '"',
            numbers_parameters: true,
            has_schemas: true,
            inline_indexes: false,
            keeps_plans: true,
            insert: "INSERT",
            pads_inserts: false,
            table_options: "",
            key_table_options: "",
            now: "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
            now_micros: "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
            find_index: "SELECT 1 FROM pg_indexes WHERE indexname = ? \
                AND schemaname = ANY(COALESCE(string_to_array(?::text, ','), current_schemas(false)::text[]))",
            find_schema: Some(
                "SELECT nspname::text FROM pg_namespace \
                WHERE oid = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass(?))",
            ),
            script_transaction: ["BEGIN;\n", "COMMIT;\n"],
            lock_for_writing: None,
            // Serializable transactions that each read it and add to it would abort one another.
            may_read_outbox: "current_setting('transaction_isolation') <> 'serializable'",
            // Its batches check their predecessors in `one_statement`.
            count_records: ["", ""],
            // The key spells "saga".
            lock_migrations: Some("SELECT pg_advisory_xact_lock(1935763297)"),
            by_primary_key: "",
            for_update: " FOR UPDATE",
            latest: "",
            maintenance: None,
            commit_lanes: 3,
        }
    }

    fn column_type(&self, kind: Type) -> String {
        match kind {
            Type::Serial => "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            Type::Integer => "bigint",
            Type::Boolean => "boolean",
            Type::Name(_) => "text COLLATE \"C\"",
            Type::Key(_) | Type::Bytes => "bytea",
        }
        .to_owned()
    }

    async fn connect(
        &self,
        mut pool: ConnectOptions,
        store: &StoreOptions,
    ) -> Result<Pools, Error> {
        if store.transaction_pooler {
            // PgBouncer refuses a client that sends `extra_float_digits`.
            pool.map_sqlx_postgres_opts(|options| {
                options.statement_cache_capacity(0).extra_float_digits(None)
            });
        }
        Ok(Pools::shared(Database::connect(pool).await?))
    }

    async fn inspect(&self, _: &DatabaseConnection) -> Result<usize, Error> {
        Ok(512 << 20)
    }

    fn any_of<'a>(&self, sql: Sql<'a>, values: Vec<Value>) -> Sql<'a> {
        let kind = values.first().map_or(ArrayType::String, Value::array_type);
        sql.push(" = ANY(?)").bind(Value::Array(kind, Some(Box::new(values))))
    }

    fn insert<'a>(
        &self,
        db: &'a Db,
        rows: Rows<'_>,
        tail: &str,
    ) -> Result<Vec<Sql<'a>>, DatabaseError> {
        let mut sql = ArraySql::new(db, "");
        sql.insert(&rows).push(tail);
        Ok(if rows.is_empty() { vec![] } else { vec![sql.into_sql()] })
    }

    /// The offset keeps the planner from making it a join, which it would run as a scan of the journal.
    fn journals_from_checkpoint(&self) -> &'static str {
        "{instances} AS saga, LATERAL (SELECT * FROM {journal} \
        WHERE saga_id = saga.id AND seq >= COALESCE(saga.checkpoint, 0) OFFSET 0) AS record"
    }

    fn plan(&self, db: &Db, batch: Batch<'_>) -> Result<Vec<Stage>, DatabaseError> {
        Ok(vec![Stage { statement: one_statement(db, &batch)?.into_sql().build(), expected: None }])
    }

    async fn commit(&self, db: &Db, batch: Batch<'_>) -> Result<(), DatabaseError> {
        match db.direct_writer() {
            Some(pool) => one_statement(db, &batch)?.execute(pool).await,
            None => batch.commit_in(db, db.begin_batch()).await,
        }
    }
}

/// Nothing here is a join, which the planner would run as a scan while the tables are small.
fn one_statement<'a>(db: &'a Db, batch: &'a Batch) -> Result<ArraySql<'a, 'a>, DatabaseError> {
    if batch.bytes > db.max_statement {
        return Err(DatabaseError::new(Class::BadData, "one commit holds at most 512 MiB"));
    }
    let mut sql = ArraySql::new(db, "WITH checked AS (SELECT)");
    let mut holds = "true".to_owned();
    if !batch.projections.is_empty() {
        sql.push(", projected AS (").insert(&batch.projections);
        sql.push(&Batch::on_conflict(db)).push(" RETURNING name)");
        // The upsert inserts a nameless row if a purge has just deleted the saga.
        holds += " AND NOT EXISTS (SELECT FROM projected WHERE name = '')";
    }
    for rows in batch.inserts.iter().filter(|rows| !rows.is_empty()) {
        sql.push(&format!(", new_{} AS (", rows.table.name)).insert(rows).push(")");
    }
    if !batch.consumed.is_empty() {
        sql.push(", consumed AS (DELETE FROM {branch_messages} WHERE id = ANY(?))");
        sql.bind(Array::Integers(batch.consumed.clone()));
    }
    if !batch.predecessors.is_empty() {
        // Each must also be the newest. The insert alone would miss a newer one that is being purged.
        holds += " AND NOT EXISTS (SELECT FROM \
            (SELECT unnest((SELECT ?::text[])), unnest((SELECT ?::bigint[])), unnest((SELECT ?::bigint[]))) \
            AS wanted (saga, seq, id) \
            WHERE wanted.id IS DISTINCT FROM (SELECT record_id FROM {journal} AS stored \
            WHERE stored.saga_id = wanted.saga AND stored.seq >= wanted.seq \
            ORDER BY stored.seq DESC LIMIT 1))";
        let wanted = batch.predecessors.iter();
        sql.bind(Array::Texts(wanted.clone().map(|record| record.saga_id).collect()));
        sql.bind(Array::Integers(wanted.clone().map(|record| record.seq).collect()));
        sql.bind(Array::Integers(wanted.map(|record| record.id).collect()));
    }
    // Only an error rolls a single statement back.
    sql.push(&format!(" SELECT 1 / ({holds})::int"));
    Ok(sql)
}
