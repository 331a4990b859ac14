//! PostgreSQL, where a whole batch is one statement over arrays.

use std::sync::Arc;

use async_trait::async_trait;
use sea_orm::{
    ConnectOptions, Database, DatabaseConnection, DatabaseConnectionType, DbBackend, QueryResult,
    Statement, Value, sea_query::ArrayType,
};
use sqlx::{AssertSqlSafe, Executor, PgPool, postgres::PgConnectOptions};

use super::{
    Dialect, IDLE_TRANSACTION_TIMEOUT, LOCK_TIMEOUT, NOT_A_POOL, ServerSettings, Stage, Syntax,
    arrays::{Array, ArraySql},
};
use crate::{
    connections::{Connections, Pools, Role, Session, Sessions, with_release_check},
    error::{Class, DatabaseError, Error},
    options::StoreOptions,
    schema::tables::{JOURNAL, QUEUES},
    sql::{Db, Fields, Rows, Sql, Type},
    store::batch::Batch,
};

/// Without this, a statement that waits for a lock would outlive the client that gave up on it.
/// It does no harm if a pooler passes it on to other clients, and versions before 14 skip it.
const WATCH_CLIENT: &str = "DO $$ BEGIN SET client_connection_check_interval = 1000; \
    EXCEPTION WHEN OTHERS THEN NULL; END $$";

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
            is_read_only: "(current_setting('transaction_read_only') = 'on')::int::bigint",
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
            limit_idle_transaction: Some("SET LOCAL idle_in_transaction_session_timeout"),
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
        options: &StoreOptions,
    ) -> Result<Pools, Error> {
        if options.transaction_pooler {
            pool.map_sqlx_postgres_opts(for_pooler);
        }
        pool.map_sqlx_postgres_pool_opts(|pool| with_release_check(pool, ""));
        Ok(pools(Database::connect(pool).await?, true, None, options))
    }

    fn attach(&self, pool: DatabaseConnection, options: &StoreOptions) -> Result<Pools, Error> {
        if !matches!(pool.inner, DatabaseConnectionType::SqlxPostgresPoolConnection(_)) {
            return Err(NOT_A_POOL);
        } else if !options.transaction_pooler {
            return Ok(pools(pool, false, None, options));
        }
        // Our transactions drop prepared statements, which the application's pool may have cached.
        let given = pool.get_postgres_connection_pool();
        let connect = for_pooler(Arc::unwrap_or_clone(given.connect_options()));
        let own = with_release_check(given.options().clone().min_connections(0), "");
        let own = pools(own.connect_lazy_with(connect).into(), true, Some(given.clone()), options);
        Ok(Pools { application: pool, ..own })
    }

    async fn inspect(
        &self,
        pools: &Pools,
        options: &StoreOptions,
    ) -> Result<ServerSettings, Error> {
        let mut server = ServerSettings::taking(512 << 20);
        if options.allow_unsynced_commits {
            return Ok(server);
        }
        let ask = "SELECT current_setting('fsync'), current_setting('synchronous_commit')";
        let ask = Statement::from_string(DbBackend::Postgres, ask);
        let rows = pools.own.read(Role::Query, ask).await?;
        let mut row = Fields::of(rows.first().ok_or(DatabaseError::damaged("setting"))?);
        if row.get::<String>()? == "off" {
            return Err(Error::ServerNotDurable { setting: "fsync = on" });
        }
        server.forces_sync = true;
        if row.get::<String>()? == "off" {
            server.sync_transaction = Some("SET LOCAL synchronous_commit = on");
        }
        Ok(server)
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

    fn each_queue<'a>(&self, db: &'a Db, queues: &[&[u8]], order: &str) -> Vec<Sql<'a>> {
        let sql = db.sql(format!(
            "SELECT head.* FROM unnest((SELECT ?::bytea[])) AS wanted (name), LATERAL \
            (SELECT {} FROM {{queues}} WHERE queue = wanted.name {order}) AS head",
            QUEUES.column_list()
        ));
        vec![sql.bind(Vec::from_iter(queues.iter().map(|queue| queue.to_vec())))]
    }

    fn plan(&self, db: &Db, batch: Batch<'_>) -> Result<Vec<Stage>, DatabaseError> {
        let statement = one_statement(db, &batch, "true")?.into_sql().build();
        Ok(vec![Stage { statement, expected: None }])
    }
}

/// PgBouncer refuses a client that sends `extra_float_digits`.
fn for_pooler(options: PgConnectOptions) -> PgConnectOptions {
    options.statement_cache_capacity(0).extra_float_digits(None)
}

fn pools(
    pool: DatabaseConnection,
    checks_releases: bool,
    followed: Option<PgPool>,
    options: &StoreOptions,
) -> Pools {
    let behind_pooler = options.transaction_pooler;
    let set_up: fn(Role) -> _ =
        if behind_pooler { |_| None } else { |_| Some(WATCH_CLIENT.into()) };
    let sessions =
        Sessions::new(pool.get_postgres_connection_pool(), set_up, Postgres.syntax().is_read_only);
    let followed = followed.map(|given| (given, pool.get_postgres_connection_pool().clone()));
    let own = Arc::new(PostgresConnections { sessions, behind_pooler, followed });
    Pools { application: pool.clone(), transactions: pool, checks_releases, own }
}

struct PostgresConnections {
    sessions: Sessions<sqlx::Postgres>,
    behind_pooler: bool,
    /// The application's pool, and the one of ours that stands in for it.
    followed: Option<(PgPool, PgPool)>,
}

impl PostgresConnections {
    /// Behind a pooler, only a transaction keeps a statement on the connection that prepared it.
    async fn begin(&self, role: Role) -> Result<Session<'_, sqlx::Postgres>, DatabaseError> {
        self.follow_settings();
        let mut session = self.sessions.take(role).await?;
        if self.behind_pooler {
            let begin = format!(
                "BEGIN; DEALLOCATE ALL; SET LOCAL idle_in_transaction_session_timeout = {}",
                IDLE_TRANSACTION_TIMEOUT.as_millis()
            );
            session.connection().execute(AssertSqlSafe(begin)).await?;
        }
        Ok(session)
    }

    async fn end<T>(
        &self,
        session: Session<'_, sqlx::Postgres>,
        result: Result<T, DatabaseError>,
    ) -> Result<T, DatabaseError> {
        if self.behind_pooler {
            session.end_transaction(result).await
        } else {
            session.finish(result)
        }
    }
}

#[async_trait]
impl Connections for PostgresConnections {
    async fn read(
        &self,
        role: Role,
        statement: Statement,
    ) -> Result<Vec<QueryResult>, DatabaseError> {
        let mut session = self.begin(role).await?;
        let rows = session.query(statement).await;
        self.end(session, rows).await
    }

    async fn write(&self, role: Role, statement: Statement) -> Result<u64, DatabaseError> {
        let mut session = self.begin(role).await?;
        let done = session.execute(statement).await;
        self.end(session, done.map(|done| done.rows_affected())).await
    }

    async fn commit(&self, db: &Db, batch: Batch<'_>) -> Result<(), DatabaseError> {
        // Set for this statement alone, since a pooler would pass a session's setting on to others.
        let millis = LOCK_TIMEOUT.as_millis();
        let limit_locks = format!("set_config('lock_timeout', '{millis}', true) <> ''");
        let statement = one_statement(db, &batch, &limit_locks)?;
        let mut session = self.begin(Role::Commit).await?;
        let committed = statement.execute(session.connection()).await;
        self.end(session, committed).await
    }

    fn retire(&self) {
        self.sessions.retire();
    }

    fn note_read_only_server(&self) {
        self.sessions.note_read_only_server();
    }

    fn follow_settings(&self) {
        if let Some((given, own)) = &self.followed {
            own.set_connect_options(for_pooler(Arc::unwrap_or_clone(given.connect_options())));
        }
    }
}

/// Nothing here is a join, which the planner would run as a scan while the tables are small.
///
/// `first` is a true condition, which is evaluated before anything is written.
fn one_statement<'a>(
    db: &'a Db,
    batch: &'a Batch,
    first: &str,
) -> Result<ArraySql<'a, 'a>, DatabaseError> {
    if batch.bytes > db.server.max_statement {
        return Err(DatabaseError::new(Class::BadData, "one commit holds at most 512 MiB"));
    }
    let mut sql = ArraySql::new(db, "WITH checked AS (SELECT)");
    let mut holds = "true".to_owned();
    if db.server.forces_sync {
        holds += " AND CASE current_setting('synchronous_commit') \
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END";
    }
    if !batch.projections.is_empty() {
        sql.push(", projected AS (").insert(&batch.projections);
        sql.push(&Batch::on_conflict(db)).push(" RETURNING name)");
        // The upsert inserts a nameless row if a purge has just deleted the saga.
        holds += " AND NOT EXISTS (SELECT FROM projected WHERE name = '')";
    }
    for rows in batch.inserts.iter().filter(|rows| !rows.is_empty()) {
        sql.push(&format!(", new_{} AS (", rows.table.name)).insert(rows);
        if rows.table.name == JOURNAL.name {
            // Inserting comes before checking, so that the engine's probe meets what a commit would.
            sql.push("RETURNING 1");
            holds += " AND EXISTS (SELECT FROM new_journal)";
        }
        sql.push(")");
    }
    if !batch.shared_labels.is_empty() {
        sql.push(", shared_labels AS (").insert(&batch.shared_labels);
        sql.push(&Batch::unless_labelled(db)).push(")");
    }
    if !batch.old_labels.is_empty() {
        sql.push(
            ", old_labels AS (DELETE FROM {labels} WHERE saga_id = ANY(?) AND (term, saga_id) IN \
            (SELECT unnest(?::text[]), unnest(?::text[])) IS TRUE)",
        );
        let labels = batch.old_labels.iter();
        let sagas = || Array::Texts(labels.clone().map(|label| label.saga_id.as_str()).collect());
        sql.bind(sagas());
        sql.bind(Array::Texts(labels.clone().map(|label| label.term.as_str()).collect()));
        sql.bind(sagas());
    }
    if !batch.old_places.is_empty() {
        // Each is looked up by its key. No row of this table is ever updated, so none moves.
        sql.push(
            ", old_places AS (DELETE FROM {queues} WHERE ctid = ANY(ARRAY(SELECT \
            (SELECT ctid FROM {queues} AS place WHERE place.queue = old.queue AND place.ticket = old.ticket \
            AND place.saga_id = old.saga_id AND place.seq = old.seq) \
            FROM unnest((SELECT ?::bytea[]), (SELECT ?::text[]), (SELECT ?::text[]), (SELECT ?::bigint[])) \
            AS old (queue, ticket, saga_id, seq))))",
        );
        let places = batch.old_places.iter();
        sql.bind(Array::Bytes(places.clone().map(|place| place.queue.as_bytes()).collect()));
        sql.bind(Array::Texts(places.clone().map(|place| place.ticket.as_str()).collect()));
        sql.bind(Array::Texts(places.clone().map(|place| place.saga_id.as_str()).collect()));
        sql.bind(Array::Integers(places.map(|place| place.seq.into()).collect()));
    }
    if !batch.consumed.is_empty() {
        sql.push(
            ", consumed AS (DELETE FROM {branch_messages} WHERE id = ANY(?) AND (id, saga_id, body) IN \
            (SELECT unnest(?::bigint[]), unnest(?::text[]), unnest(?::bytea[])) RETURNING 1), \
            all_consumed AS (SELECT COUNT(*) = cardinality(?::bigint[]) AS holds FROM consumed)",
        );
        let messages = batch.consumed.iter();
        let ids = || Array::Integers(messages.clone().map(|message| message.id).collect());
        sql.bind(ids());
        sql.bind(ids());
        sql.bind(Array::Texts(messages.clone().map(|message| message.saga_id.as_str()).collect()));
        sql.bind(Array::Bytes(messages.clone().map(|message| &*message.body).collect()));
        sql.bind(ids());
        holds += " AND (SELECT holds FROM all_consumed)";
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
    sql.push(&format!(" SELECT 1 / (CASE WHEN {first} THEN {holds} END)::int"));
    Ok(sql)
}
