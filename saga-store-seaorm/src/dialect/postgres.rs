//! PostgreSQL, where a whole batch is one statement over arrays.

use async_trait::async_trait;
use sea_orm::{
    ConnectOptions, Database, DatabaseConnection, DbBackend, Value, sea_query::ArrayType,
};

use super::{Dialect, Plan, Pools, Syntax};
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
            now: "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
            local_clock: false,
            // The key spells "saga".
            lock_migrations: Some("SELECT pg_advisory_xact_lock(1935763297)"),
            by_primary_key: "",
            for_update: " FOR UPDATE",
            latest: "",
            housekeeping: None,
            commit_lanes: 2,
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
        sql.push(" = ANY(?)").bind(array(kind, values))
    }

    fn insert<'a>(
        &self,
        db: &'a Db,
        rows: Rows,
        tail: &str,
    ) -> Result<Vec<Sql<'a>>, DatabaseError> {
        Ok(if rows.is_empty() { vec![] } else { vec![insert(db.sql(""), rows).push(tail)] })
    }

    /// Nothing here is a join, which the planner would run as a scan while the tables are small.
    fn plan(&self, db: &Db, batch: Batch) -> Result<Plan, DatabaseError> {
        if batch.bytes > db.max_statement {
            return Err(DatabaseError::new(Class::BadData, "one commit holds at most 512 MiB"));
        }
        let mut sql = db.sql("WITH checked AS (SELECT)");
        let mut all_there = "true".to_owned();
        if !batch.projections.is_empty() {
            sql = insert(sql.push(", projected AS ("), batch.projections);
            sql = sql.push(&Batch::on_conflict(db)).push(" RETURNING name)");
            all_there += " AND NOT EXISTS (SELECT FROM projected WHERE name = '')";
        }
        for rows in batch.inserts.into_iter().filter(|rows| !rows.is_empty()) {
            sql = insert(sql.push(&format!(", new_{} AS (", rows.table.name)), rows).push(")");
        }
        if !batch.consumed.is_empty() {
            sql = sql.push(", consumed AS (DELETE FROM {signals} WHERE id");
            sql = sql.any_of(batch.consumed).push(")");
        }
        let unprojected = batch.continued.into_iter().filter(|(_, projected)| !projected);
        let unprojected: Vec<Value> = unprojected.map(|(id, _)| id.into()).collect();
        if !unprojected.is_empty() {
            all_there += " AND NOT EXISTS (SELECT FROM unnest((SELECT ?::text[])) AS wanted (id) \
                WHERE (SELECT 1 FROM {instances} AS saga WHERE saga.id = wanted.id) IS NULL)";
            sql = sql.bind(array(ArrayType::String, unprojected));
        }
        if let Some(deadline) = batch.deadline {
            all_there += " AND {now} < ?";
            sql = sql.bind(deadline);
        }
        // Only an error rolls a single statement back.
        Ok(Plan::Single(sql.push(&format!(" SELECT 1 / ({all_there})::int")).build()))
    }
}

fn array(kind: ArrayType, values: Vec<Value>) -> Value {
    Value::Array(kind, Some(Box::new(values)))
}

/// How values of a type travel in an array: its name, its kind, and what stands for NULL as SQL and as a value.
fn element(kind: Type) -> (&'static str, ArrayType, &'static str, Value) {
    match kind {
        Type::Serial | Type::Integer => ("bigint", ArrayType::BigInt, "-1", (-1_i64).into()),
        Type::Boolean => ("boolean", ArrayType::Bool, "false", false.into()),
        Type::Name(_) => ("text", ArrayType::String, "''", "".into()),
        Type::Key(_) | Type::Bytes => ("bytea", ArrayType::Bytes, "''", Vec::<u8>::new().into()),
    }
}

fn insert(mut sql: Sql<'_>, rows: Rows) -> Sql<'_> {
    let (head, width) = (rows.head(sql.db), rows.table.inserted().count());
    let mut lists: Vec<_> =
        (0..width).map(|_| Vec::with_capacity(rows.values.len() / width)).collect();
    rows.values.into_iter().zip((0..width).cycle()).for_each(|(value, at)| lists[at].push(value));
    let mut selected = Vec::with_capacity(width);
    for (column, mut list) in rows.table.inserted().zip(lists) {
        let (name, kind, null, stand_in) = element(column.kind);
        // The subquery hides the array's length, so that the server does not plan each batch anew.
        let values = format!("unnest((SELECT ?::{name}[]))");
        if column.nullable {
            list.iter_mut()
                .filter(|value| !value.is_some())
                .for_each(|null| *null = stand_in.clone());
            selected.push(format!("NULLIF({values}, {null})"));
        } else {
            selected.push(values);
        }
        sql = sql.bind(array(kind, list));
    }
    sql.push(&format!("{head} SELECT {} ", selected.join(", ")))
}
