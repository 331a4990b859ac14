//! Erasing the data of finished sagas, a whole tree at a time.
//!
//! First each saga of a tree gets a last entry that says so, after which nothing can be appended.
//! Then the store empties the earlier ones. An erasure that stops between the two is finished by the next.

use std::{collections::BTreeSet, fmt, sync::Arc};

use futures_util::{
    StreamExt,
    future::{BoxFuture, try_join_all},
    stream,
};
use serde::Serialize;
use tokio::time::timeout;

use super::{operator::Operator, pages::Pages, report::Summary, search::Selection};
use crate::{
    engine::{api::unclaimed, append::is_committed, background::report, error::Error, node::Node},
    model::{
        erased::Erased, failure::Printable, ids::SagaId, random, status::Status, time::Timestamp,
    },
    store::{
        Append, Condition, EncryptionError, Erasure, Projection, Query, ReadFrom, Record, Row,
        Write, filter::Filter,
    },
};

const TREES_AT_ONCE: usize = 16;
const JOURNALS_AT_ONCE: usize = 64;
/// How often a tree is read again when another writer gets to it first.
const TRIES: usize = 5;

/// An erasure that has not begun. Await it.
#[must_use = "it erases nothing until it is awaited"]
pub struct Erase {
    operator: Operator,
    selection: Selection,
    reason: String,
    dry_run: bool,
    destroyed_key: Option<String>,
}

/// What an erasure did, or in a dry run would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "the sagas in `refused` still have their data"]
pub struct EraseReport {
    /// The root sagas that it erased.
    pub erased: Vec<Summary>,
    /// The root sagas that it left whole, because they or their branches are unfinished, need a
    /// person, or owe their listener a notice.
    pub refused: Vec<Summary>,
    /// How many of the matching root sagas had been erased before.
    pub already_erased: u64,
    /// How many branches it erased.
    pub branches: u64,
    /// How many dead letters it deleted.
    pub dead_letters: u64,
}

impl Operator {
    /// Removes the states, history, indexed values and dead letters of every finished saga that matches.
    ///
    /// A saga goes with its root and all of that root's branches. Its id, business key, status and
    /// times stay, so a repeated start gets [`Error::Erased`] and runs nothing. It is safe to repeat.
    /// The filter's page size does not count, and one with no condition is refused.
    ///
    /// ```
    /// use saga_core::operate::{Filter, Operator};
    ///
    /// async fn forget(operator: &Operator, customer: &str) -> Result<bool, saga_core::Error> {
    ///     let report = operator.erase(&Filter::field("customer", customer), "request 4711").await?;
    ///     Ok(report.refused.is_empty())
    /// }
    /// ```
    pub fn erase(&self, sagas: impl Into<Selection>, reason: &str) -> Erase {
        Erase {
            operator: self.clone(),
            selection: sagas.into(),
            reason: reason.to_owned(),
            dry_run: false,
            destroyed_key: None,
        }
    }
}

impl Erase {
    /// Reports what it would do, and changes nothing.
    pub fn dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// Erases only the sagas that need this key, which no process has any more. A
    /// tenant's name stands for all its keys. The filter may then be empty, and may not name a status or a step.
    ///
    /// It is refused unless a node is live, and no live node has that key.
    ///
    /// An unfinished one can never go on. It is closed as `RESOLVED` with its effects left in place,
    /// its locks are released, and its unsent messages are deleted.
    pub fn destroyed_key(mut self, name: impl Into<String>) -> Self {
        self.destroyed_key = Some(name.into().trim().trim_end_matches('/').to_owned());
        self
    }

    async fn run(self) -> Result<EraseReport, Error> {
        let node = &self.operator.node;
        let (by, reason) = self.operator.signature(&self.reason)?;
        let note = Erased { by, reason, at: node.clock.now() };
        let matches_all = |filter: &Filter| Query::from(filter).conditions.is_empty();
        if self.destroyed_key.is_none() && self.selection.filters.iter().any(matches_all) {
            return Err(Error::Empty("filter"));
        }
        if let Some(key) = &self.destroyed_key {
            self.check_destroyed(key).await?;
        }
        let (mut report, mut seen) = (EraseReport::default(), BTreeSet::new());
        for filter in &self.selection.filters {
            let mut pages = Pages::new(node, filter.clone());
            while let Some(page) = pages.next().await? {
                let roots = page.into_iter().map(|row| row.identity.root.unwrap_or(row.id));
                let roots = Vec::from_iter(roots.filter(|root| seen.insert(root.clone())));
                self.erase_trees(roots, &note, &mut report).await?;
            }
        }
        Ok(report)
    }

    /// That this process lacks a key shows nothing, so the live nodes must lack it too.
    async fn check_destroyed(&self, key: &str) -> Result<(), Error> {
        let node = &self.operator.node;
        let leases = node.call_store(node.store.leases()).await?;
        let reports = report::read_all(node).await?;
        let own = node.store.key_names();
        let held =
            reports.iter().flat_map(|report| &report.keys).chain(&own).find(|it| names(key, it));
        // Closing a saga changes these, so a repeat would not find one that was left half erased.
        let asks_where_it_stands =
            |it: &Filter| !it.statuses.is_empty() || it.step.is_some() || it.flagged;
        Err(Error::UnsafeErasure(match held {
            Some(name) if own.contains(name) => {
                format!("this process still has the key `{}`", Printable(name))
            }
            Some(name) => format!("a live node still has the key `{}`", Printable(name)),
            None if reports.is_empty() => {
                "no node is live to confirm that the key is gone".to_owned()
            }
            None if reports.len() < leases.len() => {
                "a node has yet to say which keys it has: try again".to_owned()
            }
            None if self.selection.filters.iter().any(asks_where_it_stands) => {
                "the sagas of a destroyed key cannot be chosen by their status or step".to_owned()
            }
            None => return Ok(()),
        }))
    }

    async fn erase_trees(
        &self,
        roots: Vec<SagaId>,
        note: &Erased,
        report: &mut EraseReport,
    ) -> Result<(), Error> {
        let node = &self.operator.node;
        let closing = Vec::from_iter(roots.iter().map(|root| self.close(root, note)));
        let verdicts: Vec<_> = stream::iter(closing).buffered(TREES_AT_ONCE).collect().await;
        let graphs = node.call_store(node.journals.refresh_graphs()).await?;
        let mut erasure = Erasure { dry_run: self.dry_run, ..Erasure::default() };
        let mut result = Ok(());
        for verdict in verdicts {
            match verdict {
                // The other trees have been closed, and already show as erased.
                Err(error) => result = Err(error),
                Ok(Verdict::Skipped) => {}
                Ok(Verdict::Refused(root)) => report.refused.push(Summary::of(root, &graphs)),
                Ok(Verdict::Closed { root, branches, is_new, last_entries }) => {
                    if self.destroyed_key.is_some() {
                        erasure.abandoned.extend(last_entries.iter().map(|(id, _)| id.clone()));
                    }
                    erasure.sagas.extend(last_entries);
                    if is_new {
                        report.erased.push(Summary::of(root, &graphs));
                        report.branches += branches;
                    } else {
                        report.already_erased += 1;
                    }
                }
            }
        }
        if !erasure.sagas.is_empty() {
            report.dead_letters += node.call_store(node.store.erase(&erasure)).await?;
        }
        result
    }

    /// Gives each saga of a tree its last entry, all in one commit.
    async fn close(&self, root: &SagaId, note: &Erased) -> Result<Verdict, Error> {
        let node = &self.operator.node;
        for _ in 0..TRIES {
            if !self.has_wanted_key(root).await? {
                return Ok(Verdict::Skipped);
            }
            let before = tree(node, root).await?;
            let mut heads = Vec::new();
            for rows in before.chunks(JOURNALS_AT_ONCE) {
                let reads = Vec::from_iter(rows.iter().map(|row| head(node, &row.id)));
                heads.extend(node.with_store_timeout(try_join_all(reads)).await?);
            }
            // Rows that are read after the heads hold for them, or else the commit conflicts.
            let rows = tree(node, root).await?;
            let Some(first) = rows.first().filter(|row| row.id == *root).cloned() else {
                return Ok(Verdict::Skipped);
            };
            if !rows.iter().all(|row| self.may_erase(&row.projection)) {
                return Ok(Verdict::Refused(first));
            }
            let heads = Option::<Vec<_>>::from_iter(heads);
            let is_same = rows.iter().map(|row| &row.id).eq(before.iter().map(|row| &row.id));
            let Some(heads) = heads.filter(|_| is_same) else { continue };
            let branches = rows.iter().filter(|row| row.identity.root.is_some()).count() as u64;
            let (write, last_entries) = last_entries(rows, heads, note);
            let is_new = write.appends.first().is_some_and(|append| append.saga_id == *root);
            if self.dry_run || write.appends.is_empty() || commit(node, write, root).await? {
                return Ok(Verdict::Closed { root: first, branches, is_new, last_entries });
            }
        }
        Err(Error::Contended)
    }

    /// A node that still runs a saga shows that its key has not been destroyed.
    fn may_erase(&self, saga: &Projection) -> bool {
        saga.settled || (self.destroyed_key.is_some() && saga.owner.is_none())
    }

    async fn has_wanted_key(&self, root: &SagaId) -> Result<bool, Error> {
        let node = &self.operator.node;
        let Some(wanted) = &self.destroyed_key else { return Ok(true) };
        let is_wanted = |record: &Record| match record.undecrypted.as_deref() {
            Some(EncryptionError::MissingKey(name)) => names(wanted, name),
            _ => false,
        };
        let read = node.journals.records(root, ReadFrom::Position(0));
        Ok(node.with_store_timeout(read).await?.iter().any(is_wanted))
    }
}

/// Whether `wanted` is this key's name, or its tenant's.
fn names(wanted: &str, key: &str) -> bool {
    key == wanted || key.split_once('/').is_some_and(|(tenant, _)| tenant == wanted)
}

enum Verdict {
    /// It has been purged, or is under another key.
    Skipped,
    Refused(Row),
    Closed {
        root: Row,
        branches: u64,
        is_new: bool,
        last_entries: Vec<(SagaId, u32)>,
    },
}

/// The root, its branches, and the callbacks that were kept for any of them.
async fn tree(node: &Node, root: &SagaId) -> Result<Vec<Row>, Error> {
    let mut rows = node.list_where(Condition::Id(root.clone())).await?;
    for filter in [Filter::default().root(root.clone()), unclaimed::delivered_to(root)] {
        let mut pages = Pages::new(node, filter.created_before(Timestamp::MAX));
        while let Some(page) = pages.next().await? {
            rows.extend(page);
        }
    }
    Ok(rows)
}

/// A saga's last record.
struct Head {
    seq: u32,
    id: i64,
    is_erased: bool,
}

async fn head(node: &Node, id: &SagaId) -> Result<Option<Head>, Error> {
    let last = node.journals.records(id, ReadFrom::Checkpoint).await?.pop();
    Ok(last.map(|Record { seq, id, entry, .. }| Head {
        seq,
        id,
        is_erased: Erased::from_bytes(&entry).is_some(),
    }))
}

/// The write that ends each journal with `note`, and the position that it then has in each.
fn last_entries(rows: Vec<Row>, heads: Vec<Head>, note: &Erased) -> (Write, Vec<(SagaId, u32)>) {
    let (mut write, mut positions) = (Write::default(), Vec::new());
    for (Row { id, projection: was, .. }, head) in rows.into_iter().zip(heads) {
        let seq = head.seq.saturating_add((!head.is_erased).into());
        positions.push((id.clone(), seq));
        if !head.is_erased {
            let status = if was.status.is_finished() { was.status } else { Status::Resolved };
            let at = note.at.max(was.updated_at);
            write.appends.push(Append {
                saga_id: id,
                record: Record::new(seq, random::value(), note.to_bytes()),
                predecessor: Some(head.id),
                identity: None,
                projection: Some(Projection {
                    settled: true,
                    ..Projection::new(was.graph, status, at)
                }),
            });
        }
    }
    (write, positions)
}

async fn commit(node: &Node, write: Write, root: &SagaId) -> Result<bool, Error> {
    let outcome = timeout(node.settings.store_timeout, node.journals.commit(Arc::new(write))).await;
    is_committed(outcome.map_err(|_| Error::Unconfirmed)??, root)
}

impl IntoFuture for Erase {
    type Output = Result<EraseReport, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl fmt::Debug for Erase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Erase").field("dry_run", &self.dry_run).finish_non_exhaustive()
    }
}
