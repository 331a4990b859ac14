//! Tries a build against a real database's unfinished sagas, before it is deployed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{pages::Pages, report::Summary};
use crate::{
    engine::{api::builder::EngineBuilder, error::Error, journal::Journal, node::Node},
    model::{failure::Printable, status::Status, time::Timestamp},
    store::{Row, Stranded, filter::Filter},
};

const AT_ONCE: usize = 64;

/// What [`EngineBuilder::preflight`] found. Displays as a line for each reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Preflight {
    /// How many sagas still need their code.
    pub checked: u64,
    /// Those that this build could not continue.
    pub blocked: Vec<Blocked>,
}

/// A saga that a build could not continue.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Blocked {
    /// The saga.
    pub saga: Summary,
    /// What the build lacks, or cannot read.
    pub reason: String,
}

impl EngineBuilder {
    /// Lists the stored sagas that this build could not continue. It writes nothing, and runs no step.
    ///
    /// It reads every state, callback and notice that a saga may still need. Sagas whose name is only
    /// [declared](Self::declare) belong to other nodes, and are left out.
    pub async fn preflight(self) -> Result<Preflight, Error> {
        let (node, lanes) = self.into_node()?;
        tokio::select! {
            found = check_all(&node) => found,
            _ = futures_util::future::join_all(lanes) => Err(Error::ShutDown),
        }
    }
}

async fn check_all(node: &Node) -> Result<Preflight, Error> {
    let graphs = node.call_store(node.journals.refresh_graphs()).await?;
    let (finished, unfinished) = Status::ALL.iter().partition::<Vec<_>, _>(|it| it.is_finished());
    let every =
        |statuses| Filter { statuses, created_before: Some(Timestamp::MAX), ..Filter::default() };
    // A finished saga that is due, or flagged, may have notices for its listener, or a dropped branch.
    let any_due =
        Stranded { graphs: graphs.keys().copied().collect(), declined_before: Timestamp::EPOCH };
    let mut filters = vec![
        Filter { stranded: Some(any_due), ..every(finished.clone()) },
        Filter { flagged: true, ..every(finished.clone()) },
        every(unfinished),
    ];
    let own = node.catalog.own_names();
    let is_foreign = |row: &Row| {
        let declared =
            node.catalog.definitions().iter().any(|it| row.identity.name == *it.graph.name);
        declared && !own.contains(&row.identity.name)
    };
    let (mut verdicts, mut trees) = (BTreeMap::new(), BTreeSet::new());
    while let Some(filter) = filters.pop() {
        let mut pages = Pages::new(node, filter);
        while let Some(mut page) = pages.next().await? {
            page.retain(|row| !is_foreign(row) && !verdicts.contains_key(&row.id));
            let checks = stream::iter(page).map(|row| check_row(node, row)).buffered(AT_ONCE);
            for (row, reason, has_forked) in checks.try_collect::<Vec<_>>().await? {
                // Its finished branches may yet be joined or undone.
                let root = row.identity.root.as_ref().unwrap_or(&row.id);
                if has_forked && trees.insert(root.clone()) {
                    filters.push(every(finished.clone()).root(root.clone()));
                }
                let id = row.id.clone();
                verdicts.insert(
                    id,
                    reason.map(|reason| {
                        Box::new(Blocked { saga: Summary::of(row, &graphs), reason })
                    }),
                );
            }
        }
    }
    let checked = verdicts.len() as u64;
    Ok(Preflight { checked, blocked: verdicts.into_values().flatten().map(|it| *it).collect() })
}

/// Returns the row, why it is blocked, and whether it has branches.
async fn check_row(node: &Node, row: Row) -> Result<(Row, Option<String>, bool), Error> {
    let checked = async {
        let journal = node.journals.load(&row.id).await?;
        Ok((obstacle(node, &journal).await?, !journal.instance.forks.is_empty()))
    };
    match node.with_store_timeout(checked).await {
        Ok((reason, has_forked)) => Ok((row, reason, has_forked)),
        Err(Error::NotFound(_) | Error::Erased(_)) => Ok((row, None, false)),
        Err(error @ (Error::Corrupt { .. } | Error::TooNew(_) | Error::Encryption { .. })) => {
            Ok((row, Some(error.to_string()), false))
        }
        Err(error) => Err(error),
    }
}

async fn obstacle(node: &Node, journal: &Journal) -> Result<Option<String>, Error> {
    let states = journal.instance.states_for_steps();
    let saga = &journal.instance;
    let Some(definition) = node.catalog.definition(saga.graph_id).filter(|it| it.is_own()) else {
        let (name, version) = (&saga.graph.name, saga.graph.version);
        let mut graphs =
            node.catalog.definitions().iter().filter(|it| it.is_own()).map(|it| &it.graph);
        return Ok(Some(match graphs.find(|it| (&it.name, it.version) == (name, version)) {
            Some(changed) => format!(
                "this build has changed the graph of `{name}` version {version}:\n{}",
                saga.graph.difference(changed).trim_end()
            ),
            None => format!("this build does not have `{name}` version {version}"),
        }));
    };
    let mut checks = Vec::new();
    for seq in states {
        checks.push(definition.read_state(&node.journals.state(journal, seq).await?).map(drop));
    }
    if definition.listener.is_some() && !saga.notices.all_delivered() {
        for notice in saga.notices.after(0) {
            checks.push(
                definition.check_notice(notice, &node.journals.state(journal, notice.state).await?),
            );
        }
    }
    checks.extend(saga.mailbox.pending().map(|callback| definition.check_callback(callback)));
    checks.extend(saga.signals.queued().map(|signal| definition.signal_type(signal).map(drop)));
    Ok(checks.into_iter().find_map(Result::err).map(|why| format!("this build cannot read {why}")))
}

impl fmt::Display for Preflight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { checked, blocked } = self;
        writeln!(f, "{} of {checked} unfinished sagas could not go on", blocked.len())?;
        let mut by_reason = BTreeMap::new();
        for Blocked { saga, reason } in blocked {
            by_reason.entry(reason).or_insert((0, &saga.id)).0 += 1;
        }
        for (reason, (count, example)) in by_reason {
            write!(f, "{count}, such as {example}: ")?;
            reason.lines().try_for_each(|line| writeln!(f, "{}", Printable(line)))?;
        }
        Ok(())
    }
}
