//! Searches as people type them, turned into the store's filters.

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::try_join_all;
use saga_core::{
    Error, Graph, Printable, SagaId, Status, Timestamp,
    operate::{Filter, Inspector, Summary},
};
use serde::{Deserialize, Serialize};

/// Stands beside the statuses for the queue that needs a person.
pub(crate) const NEEDS_PERSON: &str = "NEEDS_PERSON";
const WITH_A_PERSON: [Status; 2] = [Status::FailedManual, Status::ManualProcessing];
const PAGE: usize = 50;
const MAX_PAGE: usize = 1000;

macro_rules! search {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// Every condition that is not empty must hold.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Search {$(
            $(#[$doc])*
            #[serde(skip_serializing_if = "String::is_empty")]
            pub $field: String,
        )*}
    };
}

search! {
    /// A business key or an id.
    q,
    /// A saga's stored name.
    saga,
    /// Statuses, or `NEEDS_PERSON`, with commas between.
    status,
    /// A step's stored name.
    step,
    /// A version.
    version,
    /// The least age, such as `90m`.
    older_than,
    /// The greatest age.
    newer_than,
    /// The id of the saga whose branches are wanted.
    root,
    /// `newest` or `oldest`.
    order,
    /// The [`Found::next`] of the page before.
    after,
    /// The size of a page.
    limit,
}

/// One page of a search.
#[derive(Debug, Serialize)]
pub struct Found {
    /// The sagas. A branch has its root's business key.
    pub sagas: Vec<Summary>,
    /// Where the next page begins, if there is one.
    pub next: Option<String>,
}

/// A search cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    /// A condition cannot be read, or names something that is not stored.
    #[error("`{}` is not {wanted}", Printable(.text))]
    Invalid {
        /// What was typed.
        text: String,
        /// What it should have been.
        wanted: String,
    },
    /// The store failed.
    #[error(transparent)]
    Engine(#[from] Error),
}

fn invalid(text: &str, wanted: impl Into<String>) -> SearchError {
    SearchError::Invalid { text: text.chars().take(100).collect(), wanted: wanted.into() }
}

fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

/// Reads a field unless it is empty.
fn read<T>(
    text: &str,
    wanted: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, SearchError> {
    given(text).map(|text| parse(text).ok_or_else(|| invalid(text, wanted))).transpose()
}

/// Reads an age such as `90m`, `1h 30m` or `7 Days`.
pub fn parse_age(text: &str) -> Result<Duration, SearchError> {
    let wanted = "an age: write a number and a unit, such as 90s, 15m, 2h or 30 days";
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(invalid(text, "a clear age: write `min` or `months` for `M`"));
    }
    humantime::parse_duration(&text.trim().to_lowercase()).map_err(|_| invalid(text, wanted))
}

/// Whether two names differ only in case and separators, as `PlaceOrder` and `place-order` do.
fn alike(a: &str, b: &str) -> bool {
    let letters = |name: &str| name.replace(['-', '_', ' '], "").to_lowercase();
    letters(a) == letters(b)
}

fn stored_name<'a>(
    text: &str,
    what: &str,
    names: impl Iterator<Item = &'a String>,
) -> Result<String, SearchError> {
    let names: BTreeSet<&str> = names.map(String::as_str).collect();
    let found = names.get(text).or_else(|| names.iter().find(|name| alike(name, text)));
    found.map(|&name| name.to_owned()).ok_or_else(|| {
        let stored = Vec::from_iter(names).join(", ");
        invalid(text, format!("a stored {what}: there are [{}]", Printable(&stored)))
    })
}

/// The stored name of the saga that `text` means.
pub fn stored_saga(text: &str, graphs: &[Graph]) -> Result<String, SearchError> {
    stored_name(text.trim(), "saga", graphs.iter().map(|graph| &graph.name))
}

/// The saga with this id, and then those with this business key.
///
/// Keys are exact bytes, so stray spaces are dropped only if no key has them.
pub async fn lookup(inspector: &Inspector, text: &str) -> Result<Vec<Summary>, Error> {
    let trimmed = text.trim();
    let by_id = |id: &str| id.parse::<SagaId>().ok().map(|id| Filter::default().id(id));
    let by_key = |key: &str| Some(Filter::default().business_key(key).limit(MAX_PAGE));
    let mut found = Vec::<Summary>::new();
    for mut spellings in [
        vec![by_id(trimmed), by_id(&trimmed.to_ascii_lowercase())],
        vec![by_key(text), by_key(trimmed)],
    ] {
        spellings.dedup();
        for filter in spellings.iter().flatten() {
            let sagas = inspector.list(filter).await?;
            if !sagas.is_empty() {
                found.extend(sagas);
                break;
            }
        }
    }
    let mut seen = BTreeSet::new();
    found.retain(|saga| seen.insert(saga.id.clone()));
    Ok(found)
}

impl Search {
    /// The oldest `limit` sagas in these statuses.
    pub(crate) fn oldest(status: &str, limit: usize) -> Self {
        let (status, order, limit) = (status.into(), "oldest".into(), limit.to_string());
        Self { status, order, limit, ..Self::default() }
    }

    /// One page of the sagas that match.
    pub async fn run(&self, inspector: &Inspector) -> Result<Found, SearchError> {
        let mut filters = self.filters(inspector).await?;
        let Some(&Filter { limit, oldest_first, .. }) = filters.first() else {
            return Ok(Found { sagas: Vec::new(), next: None });
        };
        filters.iter_mut().for_each(|filter| filter.limit += 1);
        let pages = try_join_all(filters.iter().map(|filter| inspector.list(filter))).await?;
        let mut sagas = pages.concat();
        sagas.sort_by(|a, b| (a.created_at, &a.id).cmp(&(b.created_at, &b.id)));
        sagas.dedup_by(|a, b| a.id == b.id);
        if !oldest_first {
            sagas.reverse();
        }
        let more = sagas.len() > limit;
        sagas.truncate(limit);
        let last = sagas.last().filter(|_| more);
        let next = last.map(|last| format!("{}.{}", last.created_at.as_millis(), last.id));
        name_branches(inspector, &mut sagas).await?;
        Ok(Found { sagas, next })
    }

    /// Filters that do not overlap, and together select what matches. An index can serve each.
    pub async fn filters(&self, inspector: &Inspector) -> Result<Vec<Filter>, SearchError> {
        let filters = self.by_status(self.conditions(inspector).await?)?;
        if self.q.is_empty() {
            return Ok(filters);
        }
        let sagas = lookup(inspector, &self.q).await?;
        let narrowed = |saga: &Summary| -> Vec<_> {
            filters.iter().map(|filter| filter.clone().id(saga.id.clone())).collect()
        };
        Ok(sagas.iter().flat_map(narrowed).collect())
    }

    async fn conditions(&self, inspector: &Inspector) -> Result<Filter, SearchError> {
        let mut filter = Filter::default();
        if given(&self.saga).or(given(&self.step)).is_some() {
            let mut graphs = inspector.graphs().await?;
            filter.saga = given(&self.saga).map(|name| stored_saga(name, &graphs)).transpose()?;
            graphs.retain(|graph| filter.saga.as_ref().is_none_or(|name| *name == graph.name));
            let steps = graphs.iter().flat_map(|graph| &graph.steps).map(|step| &step.name);
            filter.step =
                given(&self.step).map(|name| stored_name(name, "step", steps)).transpose()?;
        }
        let ago =
            |age| given(age).map(|age| Ok::<_, SearchError>(inspector.now() - parse_age(age)?));
        filter.created_before = ago(&self.older_than).transpose()?;
        filter.created_after = ago(&self.newer_than).transpose()?;
        filter.version = read(&self.version, "a version number", |text| {
            text.trim_start_matches(['v', 'V']).parse().ok()
        })?;
        filter.root = read(&self.root, "a saga id", |text| text.parse().ok())?;
        filter.after = read(&self.after, "the start of a page", |text| {
            let (millis, id) = text.split_once('.')?;
            Some((Timestamp::from_millis(millis.parse().ok()?), id.parse().ok()?))
        })?;
        let order = read(&self.order, "an order: use newest or oldest", |text| {
            ["newest", "oldest"].into_iter().find(|order| alike(order, text))
        })?;
        filter.oldest_first = order == Some("oldest");
        let limit = read(&self.limit, &format!("a page size from 1 to {MAX_PAGE}"), |text| {
            text.parse().ok().filter(|limit| (1..=MAX_PAGE).contains(limit))
        })?;
        Ok(filter.limit(limit.unwrap_or(PAGE)))
    }

    fn by_status(&self, mut filter: Filter) -> Result<Vec<Filter>, SearchError> {
        let (mut statuses, mut flagged) = (BTreeSet::new(), false);
        for text in self.status.split(',').filter_map(given) {
            if alike(text, NEEDS_PERSON) {
                flagged = true;
                statuses.extend(WITH_A_PERSON);
            } else {
                statuses.insert(text.parse().map_err(|_| {
                    let all: Vec<_> = Status::ALL.iter().map(|status| status.as_str()).collect();
                    invalid(text, format!("a status: use {} or {NEEDS_PERSON}", all.join(", ")))
                })?);
            }
        }
        let others = Status::ALL.iter().filter(|status| !statuses.contains(status));
        let mut rest = filter.clone();
        (rest.flagged, rest.statuses) = (true, others.copied().collect());
        filter.statuses.extend(statuses);
        Ok(if flagged && !rest.statuses.is_empty() { vec![filter, rest] } else { vec![filter] })
    }
}

/// A branch is stored under its own id, which tells a person nothing.
async fn name_branches(inspector: &Inspector, sagas: &mut [Summary]) -> Result<(), Error> {
    let roots: BTreeSet<_> = sagas.iter().filter_map(|saga| saga.root.clone()).collect();
    for root in summaries(inspector, roots.iter()).await? {
        let branches = sagas.iter_mut().filter(|saga| saga.root.as_ref() == Some(&root.id));
        branches.for_each(|branch| branch.business_key.clone_from(&root.business_key));
    }
    Ok(())
}

/// The sagas with these ids, in order, without those that are gone.
pub(crate) async fn summaries(
    inspector: &Inspector,
    ids: impl Iterator<Item = &SagaId>,
) -> Result<Vec<Summary>, Error> {
    let filters: Vec<_> = ids.map(|id| Filter::default().id(id.clone())).collect();
    let mut sagas = Vec::new();
    // A few at a time, so that a page does not take every connection of the application's pool.
    for filters in filters.chunks(4) {
        sagas.extend(try_join_all(filters.iter().map(|one| inspector.list(one))).await?.concat());
    }
    Ok(sagas)
}
