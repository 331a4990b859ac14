//! Finding sagas by their projections.

use saga_core::{
    GraphId, Status,
    operate::Filter,
    store::{Census, Claim, Claimable, Count, Row},
};

use super::tables::{INSTANCES, owner, read_instance};
use crate::{
    error::DatabaseError,
    sql::{Db, Fields, Sql},
};

/// The statuses that pass `test`, as a list for `IN`.
pub(super) fn statuses(test: impl Fn(Status) -> bool) -> String {
    let passing = Status::ALL.iter().filter(|status| test(**status));
    format!("({})", passing.map(|status| format!("'{status}'")).collect::<Vec<_>>().join(", "))
}

/// The sagas that have an owner, as a range of the `work` index.
const OWNED: &str = "owner > 0 AND due_at IS NOT NULL";

pub(super) async fn list(db: &Db, filter: &Filter) -> Result<Vec<Row>, DatabaseError> {
    // A finished saga is at no step, so a search by step need not read the bulk of the table.
    let wanted = |status: Status| {
        (filter.statuses.is_empty() || filter.statuses.contains(&status))
            && !(status.is_finished() && filter.step.is_some())
    };
    // No name holds a NUL, and PostgreSQL refuses to be asked.
    let nul = [&filter.saga, &filter.step].into_iter().flatten().any(|name| name.contains('\0'));
    if nul || !Status::ALL.iter().any(|status| wanted(*status)) {
        return Ok(Vec::new());
    }
    let columns: Vec<_> = INSTANCES.columns.iter().map(|column| column.name).collect();
    let select = format!("SELECT {} FROM {{instances}} WHERE ", columns.join(", "));
    let direction = if filter.oldest_first { "ASC" } else { "DESC" };
    let order = format!(" ORDER BY created_at {direction}, id {direction}");
    let named = filter.id.is_some() || filter.root.is_some() || filter.business_key.is_some();
    // A test for `IN` would tempt planners away from a better index.
    let others = statuses(|status| !wanted(status)).replace("()", "('')");
    let sql = if named || filter.flagged {
        conditions(db.sql(format!("{select}status NOT IN {others}")), filter)
    } else {
        // One page from each range of an index, merged.
        let ranges = Status::ALL.iter().filter(|status| wanted(**status));
        let ranges = ranges.map(|status| format!("owner = 0 AND status = '{status}'"));
        let mut sql = db.sql("");
        for (arm, range) in
            ranges.chain([format!("{OWNED} AND status NOT IN {others}")]).enumerate()
        {
            sql = sql.push(if arm == 0 { "" } else { " UNION ALL " });
            sql = conditions(sql.push(&format!("SELECT * FROM ({select}{range}")), filter);
            sql = sql.push(&order).limit(filter.limit).push(&format!(") AS page_{arm}"));
        }
        sql
    };
    db.read(sql.push(&order).limit(filter.limit)).await?.iter().map(read_instance).collect()
}

fn conditions<'a>(mut sql: Sql<'a>, filter: &Filter) -> Sql<'a> {
    let version = "graph IN (SELECT id FROM {graphs} WHERE version = ?)";
    let tests: [(_, Option<sea_orm::Value>); _] = [
        ("id = ?", filter.id.as_ref().map(|id| id.as_str().into())),
        ("root = ?", filter.root.as_ref().map(|id| id.as_str().into())),
        ("business_key = ?", filter.business_key.as_ref().map(|key| key.as_bytes().into())),
        ("name = ?", filter.saga.as_ref().map(Into::into)),
        ("step = ?", filter.step.as_ref().map(Into::into)),
        (version, filter.version.map(|version| i64::from(version).into())),
        ("created_at < ?", filter.created_before.map(|at| at.as_millis().into())),
        ("created_at >= ?", filter.created_after.map(|at| at.as_millis().into())),
    ];
    for (test, value) in tests {
        if value.is_some() {
            sql = sql.push(" AND ").push(test).bind_all(value);
        }
    }
    if filter.flagged {
        sql = sql.push(" AND flagged = true");
    }
    if let Some((at, id)) = &filter.after {
        let beyond = if filter.oldest_first { '>' } else { '<' };
        let test =
            format!(" AND created_at {beyond}= ? AND (created_at {beyond} ? OR id {beyond} ?)");
        sql = sql.push(&test).bind(at.as_millis()).bind(at.as_millis()).bind(id.as_str());
    }
    sql
}

pub(super) async fn count(db: &Db, which: Census) -> Result<Vec<Count>, DatabaseError> {
    let counted = match which {
        Census::All => "{instances}".to_owned(),
        Census::Live => {
            let unfinished = statuses(|status| !status.is_finished());
            let select = "SELECT id, graph, status FROM {instances} WHERE";
            let ids = "SELECT id FROM {instances} WHERE";
            format!(
                "({select} owner = 0 AND status IN {unfinished} \
                UNION {select} owner = 0 AND due_at IS NOT NULL \
                UNION {select} {OWNED} \
                UNION {select} flagged = true \
                UNION {select} root IS NOT NULL \
                    AND root IN ({ids} owner = 0 AND status IN {unfinished}) \
                UNION {select} root IS NOT NULL \
                    AND root IN ({ids} {OWNED} AND status IN {unfinished})) AS live"
            )
        }
    };
    let sql = format!("SELECT graph, status, COUNT(*) FROM {counted} GROUP BY graph, status");
    let read = |mut row: Fields| {
        let graph = GraphId(row.get()?);
        let status = row.parse("status")?;
        Ok(Count { graph, status, sagas: row.get::<i64>()?.unsigned_abs() })
    };
    db.read(db.sql(sql)).await?.iter().map(Fields::of).map(read).collect()
}

pub(super) async fn claimable(
    db: &Db,
    graphs: &[GraphId],
    which: Claimable,
    most: usize,
) -> Result<Vec<Claim>, DatabaseError> {
    if graphs.is_empty() {
        return Ok(Vec::new());
    }
    // A node's graphs never change, so as literals they make one statement with one plan.
    let graphs: Vec<_> = graphs.iter().map(|graph| graph.0.to_string()).collect();
    let sql = db.sql(format!(
        "SELECT id, owner, due_at FROM {{instances}} WHERE graph IN ({}) AND ",
        graphs.join(", ")
    ));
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
    };
    let read = |mut row: Fields| -> Result<_, DatabaseError> {
        let id = row.parse("saga id")?;
        let owner = owner(row.get()?);
        Ok(Claim { id, owner, due_at: row.get::<i64>()?.into() })
    };
    let rows = db.read(sql.limit(most)).await?;
    let skip = |error: &DatabaseError| tracing::error!(%error, "a saga cannot be claimed");
    Ok(rows.iter().filter_map(|row| read(Fields::of(row)).inspect_err(skip).ok()).collect())
}
