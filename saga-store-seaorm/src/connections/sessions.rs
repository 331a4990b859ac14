//! The store's own connections to a server.
//!
//! They are not in a sqlx pool, which would keep a connection that has turned read-only, wait for
//! ever on one that has gone silent, and spend a round trip each time one is released.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use sea_orm::{QueryResult, Statement, Values};
use sea_query_sqlx::SqlxValues;
use sqlx::{AssertSqlSafe, Connection, Database, Executor, IntoArguments, Pool, query::Query};
use tokio::{
    sync::{Semaphore, SemaphorePermit, oneshot},
    time::{Instant, timeout},
};

use super::Role;
use crate::error::{Class, DatabaseError};

/// How long the engine waits for a new connection. One that takes longer serves its next try.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MIN_OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has been idle for this long must answer a ping before it is used.
const PING_AFTER: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// How often connections are replaced while they lead to a read-only server.
const READ_ONLY_AGE: Duration = Duration::from_secs(5);
const MAX_IDLE: Duration = Duration::from_secs(60);
const MAX_AGE: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Sessions<D: Database> {
    /// Has the address and the settings to connect with. None of its connections is used.
    pool: Pool<D>,
    /// What a new connection runs first, if anything.
    set_up: fn(Role) -> Option<String>,
    /// An expression that is 1 on a server that takes no writes.
    is_read_only: &'static str,
    queries: Semaphore,
    state: Arc<Mutex<State<D>>>,
}

struct State<D: Database> {
    /// The most recently used is last.
    idle: Vec<Open<D>>,
    /// No connection that was opened before this is used again.
    retired_at: Instant,
    /// Whether the server has refused a write as read-only, and taken none since.
    was_read_only: bool,
    /// Whether any connection has led to a server that takes writes.
    has_been_writable: bool,
    /// Whether a call for a lease has begun and not ended.
    lease_is_open: bool,
}

struct Open<D: Database> {
    role: Role,
    connection: D::Connection,
    opened_at: Instant,
    used_at: Instant,
}

/// A connection in use. Dropping it closes the connection, so a cancelled call leaves nothing behind.
pub(crate) struct Session<'a, D: Database> {
    sessions: &'a Sessions<D>,
    open: Open<D>,
    _permit: Option<SemaphorePermit<'a>>,
}

impl<D: Database> Sessions<D>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
{
    pub fn new(
        pool: &Pool<D>,
        set_up: fn(Role) -> Option<String>,
        is_read_only: &'static str,
    ) -> Self {
        let state = State {
            idle: Vec::new(),
            retired_at: Instant::now(),
            was_read_only: false,
            has_been_writable: false,
            lease_is_open: false,
        };
        let queries = Semaphore::new(pool.options().get_max_connections() as usize);
        Self {
            pool: pool.clone(),
            set_up,
            is_read_only,
            queries,
            state: Arc::new(Mutex::new(state)),
        }
    }

    pub async fn take(&self, role: Role) -> Result<Session<'_, D>, DatabaseError> {
        if self.pool.is_closed() {
            self.retire();
            return Err(sqlx::Error::PoolClosed.into());
        }
        // The heartbeat gives up sooner than any other call, and so is the first sign of silence.
        if role == Role::Lease && std::mem::take(&mut self.state.lock().lease_is_open) {
            self.retire();
        }
        let permit = if role == Role::Query { self.queries.acquire().await.ok() } else { None };
        let open = match self.reuse(role).await {
            Some(open) => open,
            None => Box::pin(self.connect(role)).await?,
        };
        if role == Role::Lease {
            self.state.lock().lease_is_open = true;
        }
        Ok(Session { sessions: self, open, _permit: permit })
    }

    async fn reuse(&self, role: Role) -> Option<Open<D>> {
        let now = Instant::now();
        let mut open = {
            let idle = &mut self.state.lock().idle;
            let is_old = |open: &mut Open<D>| {
                now - open.used_at > MAX_IDLE || now - open.opened_at > MAX_AGE
            };
            idle.extract_if(.., is_old).for_each(close);
            idle.remove(idle.iter().rposition(|open| open.role == role)?)
        };
        if now - open.used_at < PING_AFTER {
            return Some(open);
        }
        match timeout(PING_TIMEOUT, open.connection.ping()).await {
            Ok(Ok(())) => return Some(open),
            // The server may close a connection merely because it is idle.
            Ok(Err(_)) => {}
            Err(_) => self.retire(),
        }
        None
    }

    async fn connect(&self, role: Role) -> Result<Open<D>, DatabaseError> {
        let opening = open(self.pool.clone(), role, (self.set_up)(role), self.is_read_only);
        let (reply, opened) = oneshot::channel();
        let state = self.state.clone();
        tokio::spawn(async move {
            let opened = opening.await;
            let opened =
                opened.and_then(|(open, is_read_only)| state.lock().admit(open, is_read_only));
            if let Err(Ok(unclaimed)) = reply.send(opened) {
                let mut state = state.lock();
                let is_spare = state.idle.iter().any(|idle| idle.role == role);
                if is_spare { close(unclaimed) } else { state.keep(unclaimed) }
            }
        });
        let allowed = if role == Role::Query { Duration::MAX } else { CONNECT_TIMEOUT };
        timeout(allowed, opened)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(no_connection()))
    }

    /// Draws the consequences of how a call ended.
    fn note(&self, role: Role, failure: Option<Class>) {
        if role == Role::Lease {
            self.state.lock().lease_is_open = false;
        }
        let must_retire = match failure {
            Some(Class::Disconnected) => true,
            Some(Class::ReadOnly) => {
                self.state.lock().was_read_only = true;
                true
            }
            // Readers may have connected to the old primary since, and would never find out.
            None if matches!(role, Role::Lease | Role::Commit) => {
                std::mem::take(&mut self.state.lock().was_read_only)
            }
            _ => false,
        };
        if must_retire {
            self.retire();
        }
    }

    /// A node that only reads meets no error on an old primary, so it keeps looking for a new one.
    pub fn note_read_only_server(&self) {
        let mut state = self.state.lock();
        if state.has_been_writable || state.retired_at.elapsed() >= READ_ONLY_AGE {
            state.retire();
        }
    }

    /// Closes the idle connections, in the application's pool too, and the others as they return.
    pub fn retire(&self) {
        self.state.lock().retire();
        while let Some(pooled) = self.pool.try_acquire() {
            drop(pooled.detach());
        }
    }
}

impl<D: Database> State<D> {
    /// A standby or an old primary answers from the past, where a saga may not exist yet. So only a
    /// store that was opened on such a server may read from one.
    fn admit(&mut self, open: Open<D>, is_read_only: bool) -> Result<Open<D>, DatabaseError> {
        if is_read_only && self.has_been_writable {
            close(open);
            return Err(DatabaseError::new(Class::ReadOnly, "the server is read-only"));
        } else if !is_read_only && !self.has_been_writable {
            self.has_been_writable = true;
            self.idle.drain(..).for_each(close);
        }
        Ok(open)
    }

    fn keep(&mut self, open: Open<D>) {
        if open.opened_at > self.retired_at {
            self.idle.push(Open { used_at: Instant::now(), ..open });
        } else {
            close(open);
        }
    }

    fn retire(&mut self) {
        self.retired_at = Instant::now();
        self.idle.drain(..).for_each(close);
    }
}

/// Also returns whether the server is read-only.
///
/// A pool that lasts for one connection applies the application's `after_connect` to it.
async fn open<D: Database>(
    pool: Pool<D>,
    role: Role,
    set_up: Option<String>,
    is_read_only: &str,
) -> Result<(Open<D>, bool), DatabaseError>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
{
    let opened_at = Instant::now();
    let options = pool.options().clone().min_connections(0).idle_timeout(None).max_lifetime(None);
    // A short time-out is meant for the queue of the application's pool, and not for connecting.
    let patience = options.get_acquire_timeout().max(MIN_OPEN_TIMEOUT);
    let options = options.acquire_timeout(patience);
    let connector = options.connect_lazy_with(Arc::unwrap_or_clone(pool.connect_options()));
    let mut connection = match connector.acquire().await {
        Err(sqlx::Error::PoolTimedOut) => return Err(no_connection()),
        connected => connected?.detach(),
    };
    let prepare = async {
        if let Some(set_up) = set_up {
            connection.execute(AssertSqlSafe(set_up)).await?;
        }
        let ask = format!("SELECT 1 FROM (SELECT 1) AS one WHERE {is_read_only} = 1");
        connection.fetch_all(AssertSqlSafe(ask)).await
    };
    let rows = timeout(patience, prepare).await.map_err(|_| no_connection())??;
    Ok((Open { role, connection, opened_at, used_at: Instant::now() }, !rows.is_empty()))
}

fn bound<D: Database>(statement: Statement) -> Query<'static, D, SqlxValues>
where
    SqlxValues: IntoArguments<D>,
{
    let values = SqlxValues(statement.values.unwrap_or(Values(Vec::new())));
    sqlx::query_with(AssertSqlSafe(statement.sql), values)
}

fn no_connection() -> DatabaseError {
    DatabaseError::new(Class::Other, "the server accepts no connection")
}

/// Says goodbye in the background, or the server would log each as a failure.
fn close<D: Database>(open: Open<D>) {
    tokio::spawn(timeout(PING_TIMEOUT, open.connection.close()));
}

impl<D: Database> Session<'_, D>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
{
    pub fn connection(&mut self) -> &mut D::Connection {
        &mut self.open.connection
    }

    pub async fn query(&mut self, statement: Statement) -> Result<Vec<QueryResult>, DatabaseError>
    where
        SqlxValues: IntoArguments<D>,
        QueryResult: From<D::Row>,
    {
        let rows = bound(statement).fetch_all(self.connection()).await?;
        Ok(rows.into_iter().map(QueryResult::from).collect())
    }

    pub async fn execute(&mut self, statement: Statement) -> Result<D::QueryResult, DatabaseError>
    where
        SqlxValues: IntoArguments<D>,
    {
        Ok(bound(statement).execute(self.connection()).await?)
    }

    /// Ends the transaction in which the work that gave `result` ran.
    pub async fn end_transaction<T>(
        mut self,
        result: Result<T, DatabaseError>,
    ) -> Result<T, DatabaseError> {
        let end = if result.is_ok() { "COMMIT" } else { "ROLLBACK" };
        match self.connection().execute(end).await.map_err(DatabaseError::from) {
            Ok(_) => self.finish(result),
            Err(error) => {
                self.sessions.note(self.open.role, Some(error.class));
                result.and(Err(error))
            }
        }
    }

    /// Keeps the connection for the next call, unless `result` shows that it is of no more use.
    pub fn finish<T>(self, result: Result<T, DatabaseError>) -> Result<T, DatabaseError> {
        let Self { sessions, open, .. } = self;
        let failure = result.as_ref().err().map(|error| error.class);
        sessions.note(open.role, failure);
        // The cause may be a setting, such as a time-out, that only new connections are rid of.
        if failure == Some(Class::Other) {
            close(open)
        } else {
            sessions.state.lock().keep(open)
        }
        result
    }
}
