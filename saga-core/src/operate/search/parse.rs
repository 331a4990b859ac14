//! Turns the text of a search's conditions into the store's filters. It does no I/O.

use std::{collections::BTreeSet, time::Duration};

use super::{
    error::{SearchError, invalid},
    query::Search,
};
use crate::{
    model::{failure::Printable, graph::Graph, ids::SagaId, status::Status, time::Timestamp},
    store::filter::Filter,
};

const DEFAULT_PAGE: usize = 50;
pub(super) const MAX_PAGE: usize = 1000;
/// A saga in one of these statuses needs a person. In any other, it does only if it is flagged.
const MANUAL_STATUSES: [Status; 2] = [Status::FailedManual, Status::ManualProcessing];

/// Parses an age as a person types it, such as `90m`, `1h 30m` or `7 Days`.
///
/// Letter case does not matter, so the unit `M`, which could mean minutes or months, is refused.
pub fn parse_age(text: &str) -> Result<Duration, SearchError> {
    let wanted = "an age: write a number and a unit, such as 90s, 15m, 2h or 30 days";
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(invalid(text, "a clear age: write `min` or `months` for `M`"));
    }
    humantime::parse_duration(&text.trim().to_lowercase()).map_err(|_| invalid(text, wanted))
}

/// Whether [`filters`] needs the stored graphs, to look up the name of a saga, a step or a field.
pub(super) fn needs_graphs(search: &Search) -> bool {
    non_blank(&search.saga).is_some()
        || non_blank(&search.step).is_some()
        || non_blank(&search.field).is_some()
}

/// Filters that do not overlap, and together select what matches every condition but `id_or_key`.
///
/// A filter cannot say "this status, or flagged", so the queue that needs a person takes two.
pub(super) fn filters(
    search: &Search,
    graphs: &[Graph],
    now: Timestamp,
) -> Result<Vec<Filter>, SearchError> {
    let common = common_filter(search, graphs, now)?;
    let mut statuses = BTreeSet::new();
    let mut wants_flagged = false;
    for text in search.status.split(',').filter_map(non_blank) {
        if same_name(text, Search::NEEDS_PERSON) {
            wants_flagged = true;
            statuses.extend(MANUAL_STATUSES);
        } else {
            statuses.insert(parse_status(text)?);
        }
    }
    let others: Vec<_> =
        Status::ALL.iter().copied().filter(|status| !statuses.contains(status)).collect();
    let mut filters = vec![Filter { statuses: statuses.into_iter().collect(), ..common.clone() }];
    if wants_flagged && !others.is_empty() {
        filters.push(Filter { statuses: others, flagged: true, ..common });
    }
    Ok(filters)
}

/// Every condition but `id_or_key` and `status`.
fn common_filter(search: &Search, graphs: &[Graph], now: Timestamp) -> Result<Filter, SearchError> {
    let mut filter = Filter::default();
    if let Some(text) = non_blank(&search.saga) {
        filter.saga = Some(saga_name(text, graphs)?);
    }
    if let Some(text) = non_blank(&search.step) {
        let is_searched =
            |graph: &&Graph| filter.saga.as_ref().is_none_or(|name| *name == graph.name);
        let steps = graphs.iter().filter(is_searched).flat_map(|graph| &graph.steps);
        filter.step = Some(stored_name(text, "step", steps.map(|step| step.name.as_str()))?);
    }
    if let Some(text) = non_blank(&search.field) {
        let parts = text.split_once('=').and_then(|(name, value)| Some((name, non_blank(value)?)));
        let (name, value) =
            parts.ok_or_else(|| invalid(text, "a field and its value, such as customer=c-17"))?;
        let name = stored_name(name.trim(), "indexed field", indexed_fields(graphs))?;
        filter.field = Some((name, value.to_owned()));
    }
    if let Some(text) = non_blank(&search.older_than) {
        filter.created_before = Some(now - parse_age(text)?);
    }
    if let Some(text) = non_blank(&search.newer_than) {
        filter.created_after = Some(now - parse_age(text)?);
    }
    if let Some(text) = non_blank(&search.version) {
        let version = text.trim_start_matches(['v', 'V']).parse();
        filter.version = Some(version.map_err(|_| invalid(text, "a version number"))?);
    }
    if let Some(text) = non_blank(&search.root) {
        filter.root = Some(text.parse().map_err(|_| invalid(text, "a saga id"))?);
    }
    if let Some(text) = non_blank(&search.after) {
        filter.after =
            Some(parse_cursor(text).ok_or_else(|| invalid(text, "the start of a page"))?);
    }
    filter.oldest_first = match non_blank(&search.order) {
        None => false,
        Some(text) if same_name(text, "newest") => false,
        Some(text) if same_name(text, "oldest") => true,
        Some(text) => return Err(invalid(text, "an order: use newest or oldest")),
    };
    filter.limit = match non_blank(&search.limit) {
        None => DEFAULT_PAGE,
        Some(text) => match text.parse() {
            Ok(limit @ 1..=MAX_PAGE) => limit,
            _ => return Err(invalid(text, format!("a page size from 1 to {MAX_PAGE}"))),
        },
    };
    Ok(filter)
}

pub(super) fn indexed_fields(graphs: &[Graph]) -> impl Iterator<Item = &str> {
    BTreeSet::from_iter(graphs.iter().flat_map(|graph| &graph.indexed).map(String::as_str))
        .into_iter()
}

fn parse_status(text: &str) -> Result<Status, SearchError> {
    text.parse().map_err(|_| {
        let all: Vec<_> = Status::ALL.iter().map(|status| status.as_str()).collect();
        invalid(text, format!("a status: use {} or {}", all.join(", "), Search::NEEDS_PERSON))
    })
}

/// The `after` of the page that follows the saga with this start time and id.
pub(super) fn cursor(created_at: Timestamp, id: &SagaId) -> String {
    format!("{}.{id}", created_at.as_millis())
}

fn parse_cursor(text: &str) -> Option<(Timestamp, SagaId)> {
    let (millis, id) = text.split_once('.')?;
    Some((Timestamp::from_millis(millis.parse().ok()?), id.parse().ok()?))
}

/// The stored name of the saga that `text` means.
pub(super) fn saga_name(text: &str, graphs: &[Graph]) -> Result<String, SearchError> {
    stored_name(text.trim(), "saga", graphs.iter().map(|graph| graph.name.as_str()))
}

/// The one of `names` that `text` means. An exact match wins.
fn stored_name<'a>(
    text: &str,
    what: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<String, SearchError> {
    let names: BTreeSet<&str> = names.collect();
    if let Some(&name) = names.get(text).or_else(|| names.iter().find(|name| same_name(name, text)))
    {
        return Ok(name.to_owned());
    }
    let stored = Vec::from_iter(names).join(", ");
    Err(invalid(text, format!("a stored {what}: there are [{}]", Printable(&stored))))
}

/// Whether two names differ only in case and separators, as `PlaceOrder` and `place-order` do.
pub(in crate::operate) fn same_name(a: &str, b: &str) -> bool {
    let letters = |name: &str| name.replace(['-', '_', ' '], "").to_lowercase();
    letters(a) == letters(b)
}

/// The trimmed text, unless nothing is left of it.
fn non_blank(text: &str) -> Option<&str> {
    let text = text.trim();
    if text.is_empty() { None } else { Some(text) }
}
