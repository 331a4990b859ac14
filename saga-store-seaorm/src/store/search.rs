//! Finding sagas by their projections.

use saga_core::{
    GraphId, SagaId, Status,
    store::{Claim, Claimable, Condition, Count, CountScope, Query, Row, StoreError, Stranded},
};
use sea_orm::Value;

use super::rows::{BUSINESS_KEYS, NEEDS_CODE, owner, read_instance};
use crate::{
    connections::Role,
    error::DatabaseError,
    schema::tables::INSTANCES,
    sql::{Db, Fields, Sql},
};

/// The statuses that pass `test`, as a list for `IN`.
pub(super) fn statuses(test: impl Fn(Status) -> bool) -> String {
    let passing = Status::ALL.iter().filter(|status| test(**status));
    format!("({})", passing.map(|status| format!("'{status}'")).collect::<Vec<_>>().join(", "))
}

/// The sagas that have an owner, as a range of the `work` index.
const OWNED: &str = "owner > 0 AND due_at IS NOT NULL";
/// The sagas that a node has declined, and the other unowned ones with a due time, likewise.
const DECLINED: &str = "owner < 0 AND due_at IS NOT NULL";
const SCHEDULED: &str = "owner = 0 AND due_at IS NOT NULL";

/// A node's graphs never change, so as literals they make one statement with one plan.
fn graph_is_in(graphs: &[GraphId]) -> String {
    let graphs: Vec<_> = graphs.iter().map(|graph| graph.0.to_string()).collect();
    format!("graph IN ({})", graphs.join(", "))
}

/// Its one parameter is `declined_before`.
fn is_stranded(Stranded { graphs, .. }: &Stranded) -> String {
    let mut ranges = vec![format!("owner = {NEEDS_CODE} AND due_at < ?")];
    if !graphs.is_empty() {
        let active = format!("owner = 0 AND status IN {}", statuses(Status::is_active));
        let graphs = graph_is_in(graphs);
        ranges.extend([&active, SCHEDULED, DECLINED, OWNED].map(|it| format!("{it} AND {graphs}")));
    }
    let ids = ranges.iter().map(|range| format!("SELECT id FROM {{instances}} WHERE {range}"));
    // Without the derived table, MySQL runs the union once for each saga.
    format!("id IN (SELECT id FROM ({}) AS stranded)", Vec::from_iter(ids).join(" UNION "))
}

pub(super) async fn list(db: &Db, query: &Query) -> Result<Vec<Row>, StoreError> {
    let mut keyed_term = None;
    for condition in &query.conditions {
        if let Condition::Label(term) = condition {
            let unsearchable =
                |why| StoreError::new(format!("indexed values cannot be searched: {why}"));
            keyed_term =
                db.encryption(Role::Query).await?.keyed_term(term).map_err(unsearchable)?;
        }
    }
    let Some(search) = Search::new(query, keyed_term.as_deref())? else { return Ok(Vec::new()) };
    let select = format!("SELECT {} FROM {{instances}} WHERE ", INSTANCES.column_list());
    let direction = if query.oldest_first { "ASC" } else { "DESC" };
    let order = format!(" ORDER BY created_at {direction}, id {direction}");
    // Written as NOT IN, because a test for IN would tempt planners away from a better index.
    let others = statuses(|status| !search.statuses.contains(&status)).replace("()", "('')");
    let sql = if search.has_own_index {
        search.narrow(db.sql(format!("{select}status NOT IN {others}")))
    } else {
        // One page from each range of an index, merged.
        let unowned =
            search.statuses.iter().map(|status| format!("owner = 0 AND status = '{status}'"));
        let ranges =
            unowned.chain([OWNED, DECLINED].map(|it| format!("{it} AND status NOT IN {others}")));
        let mut sql = db.sql("");
        for (arm, range) in ranges.enumerate() {
            sql = sql.push(if arm == 0 { "" } else { " UNION ALL " });
            sql = search.narrow(sql.push(&format!("SELECT * FROM ({select}{range}")));
            sql = sql.push(&order).limit(query.limit).push(&format!(") AS page_{arm}"));
        }
        sql
    };
    let rows = db.read(sql.push(&order).limit(query.limit)).await?;
    Ok(rows.iter().map(read_instance).collect::<Result<_, _>>()?)
}

/// A [`Query`] as SQL.
struct Search {
    statuses: Vec<Status>,
    /// The other conditions, each beginning with `AND`.
    tests: String,
    values: Vec<Value>,
    /// Whether one of those has an index that finds few sagas.
    has_own_index: bool,
}

impl Search {
    /// `None` if no saga can match. In an encrypted store, a label may have a `keyed_term` instead.
    fn new(query: &Query, keyed_term: Option<&str>) -> Result<Option<Self>, StoreError> {
        let mut search = Self {
            statuses: Status::ALL.to_vec(),
            tests: String::new(),
            values: Vec::new(),
            has_own_index: false,
        };
        for condition in &query.conditions {
            match condition {
                // No name holds a NUL, and PostgreSQL refuses to be asked.
                Condition::Name(name) | Condition::Step(name) if name.contains('\0') => {
                    return Ok(None);
                }
                Condition::Id(id) => search.indexed("id = ?", [id.as_str()]),
                Condition::Root(id) => search.indexed("root = ?", [id.as_str()]),
                Condition::BusinessKey(key) => {
                    let test = format!(
                        "id IN (SELECT saga_id FROM {{names}} {BUSINESS_KEYS} AND value = ?)"
                    );
                    search.indexed(&test, [key.as_bytes()]);
                }
                Condition::Label(term) if let Some(keyed) = keyed_term => {
                    let test = "id IN (SELECT saga_id FROM {labels} WHERE term IN (?, ?))";
                    search.indexed(test, [term.as_str(), keyed]);
                }
                Condition::Label(term) => {
                    search.indexed(
                        "id IN (SELECT saga_id FROM {labels} WHERE term = ?)",
                        [term.as_str()],
                    );
                }
                Condition::Flagged => search.indexed("flagged = true", None::<bool>),
                Condition::Stranded(stranded) => {
                    search.indexed(&is_stranded(stranded), [stranded.declined_before.as_millis()]);
                }
                Condition::Name(name) => search.and("name = ?", [name]),
                Condition::Version(version) => search.and(
                    "graph IN (SELECT id FROM {graphs} WHERE version = ?)",
                    [i64::from(*version)],
                ),
                Condition::Status(wanted) => search.statuses.retain(|one| wanted.contains(one)),
                Condition::Step(step) => {
                    // A finished saga is at no step, so this need not read the bulk of the table.
                    search.statuses.retain(|status| !status.is_finished());
                    search.and("step = ?", [step]);
                }
                Condition::CreatedBefore(at) => search.and("created_at < ?", [at.as_millis()]),
                Condition::CreatedFrom(at) => search.and("created_at >= ?", [at.as_millis()]),
                _ => return Err(StoreError::unsupported("condition")),
            }
        }
        if let Some((at, id)) = &query.after {
            let past = if query.oldest_first { '>' } else { '<' };
            let test = format!("created_at {past}= ? AND (created_at {past} ? OR id {past} ?)");
            let at = Value::from(at.as_millis());
            search.and(&test, [at.clone(), at, id.as_str().into()]);
        }
        Ok((!search.statuses.is_empty()).then_some(search))
    }

    fn and<V: Into<Value>>(&mut self, test: &str, values: impl IntoIterator<Item = V>) {
        self.tests += " AND ";
        self.tests += test;
        self.values.extend(values.into_iter().map(Into::into));
    }

    fn indexed<V: Into<Value>>(&mut self, test: &str, values: impl IntoIterator<Item = V>) {
        self.has_own_index = true;
        self.and(test, values);
    }

    fn narrow<'a>(&self, sql: Sql<'a>) -> Sql<'a> {
        sql.push(&self.tests).bind_all(self.values.iter().cloned())
    }
}

pub(super) async fn count(db: &Db, which: CountScope) -> Result<Vec<Count>, StoreError> {
    let counted = match which {
        CountScope::All => "{instances}".to_owned(),
        CountScope::Live => {
            let unfinished = statuses(|status| !status.is_finished());
            let finished = statuses(Status::is_finished);
            let select = "SELECT id, graph, status FROM {instances} WHERE";
            let ids = "SELECT id FROM {instances} WHERE";
            format!(
                "({select} owner = 0 AND status IN {unfinished} \
                UNION {select} {SCHEDULED} \
                UNION {select} {DECLINED} \
                UNION {select} {OWNED} \
                UNION {select} flagged = true \
                UNION {select} root IS NOT NULL AND root IN (SELECT COALESCE(root, id) \
                    FROM {{instances}} WHERE {SCHEDULED} AND status IN {finished}) \
                UNION {select} root IS NOT NULL \
                    AND root IN ({ids} owner = 0 AND status IN {unfinished}) \
                UNION {select} root IS NOT NULL \
                    AND root IN ({ids} {DECLINED} AND status IN {unfinished}) \
                UNION {select} root IS NOT NULL \
                    AND root IN ({ids} {OWNED} AND status IN {unfinished})) AS live"
            )
        }
        _ => return Err(StoreError::unsupported("count")),
    };
    let sql = format!("SELECT graph, status, COUNT(*) FROM {counted} GROUP BY graph, status");
    let read = |mut row: Fields| {
        let graph = GraphId(row.get()?);
        let status = row.parse("status")?;
        Ok(Count::new(graph, status, row.get::<i64>()?.unsigned_abs()))
    };
    db.read(db.sql(sql)).await?.iter().map(Fields::of).map(read).collect()
}

pub(super) async fn claimable(
    db: &Db,
    graphs: &[GraphId],
    which: Claimable,
    most: usize,
) -> Result<Vec<Claim>, StoreError> {
    if graphs.is_empty() {
        return Ok(Vec::new());
    }
    let graphs = graph_is_in(graphs);
    let sql = db.sql(format!("SELECT id, owner, due_at FROM {{instances}} WHERE {graphs} AND "));
    let sql = match which {
        Claimable::DueBy(at) => {
            sql.push("owner = 0 AND due_at <= ? ORDER BY due_at").bind(at.as_millis())
        }
        Claimable::LatestDueBy(at) => {
            sql.push("owner = 0 AND due_at <= ? ORDER BY due_at DESC").bind(at.as_millis())
        }
        Claimable::Orphaned => sql.push(OWNED).push(
            " AND owner NOT IN (SELECT id FROM {nodes} WHERE expires_at > {now}) \
            ORDER BY owner, due_at",
        ),
        Claimable::OwnedBy(node) => sql.push("owner = ? AND due_at IS NOT NULL").bind(node.0),
        Claimable::Declined { from, after } => sql
            .push("owner < 0 AND due_at >= ? AND (due_at > ? OR id > ?) ORDER BY due_at, id")
            .bind_all([from.as_millis(); 2])
            .bind(after.as_ref().map_or("", SagaId::as_str)),
        _ => return Err(StoreError::unsupported("claim")),
    };
    let read = |mut row: Fields| -> Result<_, DatabaseError> {
        let id = row.parse("saga id")?;
        let owner = owner(row.get()?);
        Ok(Claim::new(id, owner, row.get::<i64>()?.into()))
    };
    let rows = db.read_as(Role::Engine, sql.limit(most)).await?;
    let skip = |error: &DatabaseError| tracing::error!(%error, "a saga cannot be claimed");
    Ok(rows.iter().filter_map(|row| read(Fields::of(row)).inspect_err(skip).ok()).collect())
}
