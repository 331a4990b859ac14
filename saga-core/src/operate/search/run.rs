//! Runs searches and lookups against the store.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use serde::Serialize;

use super::{
    error::SearchError,
    parse::{self, MAX_PAGE},
    query::Search,
};
use crate::{
    engine::{background::stranded, error::Error},
    model::{ids::SagaId, time::Timestamp},
    operate::{inspector::Inspector, report::Summary},
    store::filter::Filter,
};

/// Reads by id go this many at a time, to leave connections for the application.
const CONCURRENT_READS: usize = 4;

/// One page of the sagas that a [`Search`] finds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SearchPage {
    /// The sagas. A branch has its root's business key.
    pub sagas: Vec<Summary>,
    /// The [`after`](field@Search::after) that gives the next page, if there is one.
    pub next: Option<String>,
}

/// The sagas that a bulk action applies to.
///
/// Make one from a [`Filter`] with `into`, or from a [`Search`] with [`Inspector::select`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    /// A saga matches two of them only if it is both flagged and stranded, or has a value in two fields.
    /// They have the same order and page size.
    pub(in crate::operate) filters: Vec<Filter>,
    pub(in crate::operate) as_of: Option<Timestamp>,
}

impl From<Filter> for Selection {
    fn from(filter: Filter) -> Self {
        Self { filters: vec![filter], as_of: None }
    }
}

impl From<&Filter> for Selection {
    fn from(filter: &Filter) -> Self {
        filter.clone().into()
    }
}

impl Inspector {
    /// One page of the sagas that match.
    ///
    /// ```
    /// use saga_core::operate::{Inspector, Search, SearchError};
    ///
    /// async fn print_queue(inspector: &Inspector) -> Result<(), SearchError> {
    ///     let mut search = Search::default().status(Search::NEEDS_PERSON);
    ///     loop {
    ///         let page = inspector.search(&search).await?;
    ///         for saga in &page.sagas {
    ///             println!("{} is {}", saga.id, saga.status);
    ///         }
    ///         let Some(next) = page.next else { return Ok(()) };
    ///         search = search.after(next);
    ///     }
    /// }
    /// ```
    pub async fn search(&self, search: &Search) -> Result<SearchPage, SearchError> {
        let Selection { mut filters, .. } = self.select(search).await?;
        let Some(&Filter { limit, oldest_first, .. }) = filters.first() else {
            return Ok(SearchPage { sagas: Vec::new(), next: None });
        };
        // One more than fits on the page shows whether there is a next page.
        for filter in &mut filters {
            filter.limit += 1;
        }
        let mut sagas =
            try_join_all(filters.iter().map(|filter| self.list(filter))).await?.concat();
        sagas.sort_by(|a, b| (a.created_at, &a.id).cmp(&(b.created_at, &b.id)));
        // A saga whose status changed between two reads can be in both.
        sagas.dedup_by(|a, b| a.id == b.id);
        if !oldest_first {
            sagas.reverse();
        }
        let mut next = None;
        if sagas.len() > limit {
            sagas.truncate(limit);
            next = sagas.last().map(|last| parse::cursor(last.created_at, &last.id));
        }
        self.copy_root_keys(&mut sagas).await?;
        Ok(SearchPage { sagas, next })
    }

    /// Checks a search and prepares it for
    /// [`Operator::retry_all`](crate::operate::Operator::retry_all).
    ///
    /// Its ages, names and `id_or_key` are resolved now. The sagas are matched when the action runs.
    pub async fn select(&self, search: &Search) -> Result<Selection, SearchError> {
        Ok(Selection { filters: self.filters(search, self.now()).await?, as_of: None })
    }

    /// As [`select`](Self::select), with ages counted from `moment`. A bulk retry leaves out the sagas
    /// that have changed since, so given the moment at which a dry run began, it retries only what that counted.
    pub async fn select_as_of(
        &self,
        search: &Search,
        moment: Timestamp,
    ) -> Result<Selection, SearchError> {
        Ok(Selection { filters: self.filters(search, moment).await?, as_of: Some(moment) })
    }

    async fn filters(&self, search: &Search, now: Timestamp) -> Result<Vec<Filter>, SearchError> {
        let graphs = if parse::needs_graphs(search) { self.graphs().await? } else { Vec::new() };
        let mut filters = parse::filters(search, &graphs, now)?;
        // The queue that needs a person also has the sagas that no live node can run.
        if let Some(flagged) = filters.iter().find(|filter| filter.flagged).cloned() {
            let stranded = Some(stranded::now(&self.node).await?);
            filters.push(Filter { flagged: false, stranded, ..flagged });
        }
        if search.id_or_key.is_empty() {
            return Ok(filters);
        }
        let mut by_id = Vec::new();
        for saga in self.lookup(&search.id_or_key).await? {
            by_id.extend(filters.iter().map(|filter| filter.clone().id(saga.id.clone())));
        }
        if by_id.is_empty() && search.field.is_empty() {
            for name in parse::indexed_fields(&self.graphs().await?) {
                let field = Some((name.to_owned(), search.id_or_key.trim().to_owned()));
                by_id.extend(
                    filters.iter().map(|filter| Filter { field: field.clone(), ..filter.clone() }),
                );
            }
        }
        Ok(by_id)
    }

    /// The saga that has `text` as its id, followed by up to 1,000 that have it as their business key.
    ///
    /// An id may have spaces around it, or be in capitals. A business key is matched byte for byte,
    /// and is tried without the spaces around it only if no key has them.
    pub async fn lookup(&self, text: &str) -> Result<Vec<Summary>, Error> {
        let trimmed = text.trim();
        let ids = [trimmed, &trimmed.to_ascii_lowercase()].map(str::parse::<SagaId>);
        let by_id = ids.into_iter().flatten().map(|id| Filter::default().id(id));
        let by_key = [text, trimmed].map(|key| Filter::default().business_key(key).limit(MAX_PAGE));
        let mut found = self.first_match(by_id.collect()).await?;
        found.extend(self.first_match(by_key.into()).await?);
        let mut seen = BTreeSet::new();
        found.retain(|saga| seen.insert(saga.id.clone()));
        Ok(found)
    }

    /// The sagas with these ids, in the same order. An id that no saga has is skipped.
    pub async fn summaries(&self, ids: &[SagaId]) -> Result<Vec<Summary>, Error> {
        let filters: Vec<_> = ids.iter().map(|id| Filter::default().id(id.clone())).collect();
        let mut sagas = Vec::new();
        for chunk in filters.chunks(CONCURRENT_READS) {
            sagas
                .extend(try_join_all(chunk.iter().map(|filter| self.list(filter))).await?.concat());
        }
        Ok(sagas)
    }

    /// The stored name of the saga that `text` means, such as `place-order` for `PlaceOrder`.
    ///
    /// If there is none, the error lists the stored names.
    pub async fn saga_name(&self, text: &str) -> Result<String, SearchError> {
        parse::saga_name(text, &self.graphs().await?)
    }

    /// The sagas of the first filter that matches any.
    async fn first_match(&self, mut filters: Vec<Filter>) -> Result<Vec<Summary>, Error> {
        filters.dedup();
        for filter in &filters {
            let sagas = self.list(filter).await?;
            if !sagas.is_empty() {
                return Ok(sagas);
            }
        }
        Ok(Vec::new())
    }

    /// Gives each branch its root's business key. Its own is just its id, which tells nobody much.
    pub(in crate::operate) async fn copy_root_keys(
        &self,
        sagas: &mut [Summary],
    ) -> Result<(), Error> {
        let roots: BTreeSet<_> = sagas.iter().filter_map(|saga| saga.root.clone()).collect();
        for root in self.summaries(&Vec::from_iter(roots)).await? {
            for branch in sagas.iter_mut().filter(|saga| saga.root.as_ref() == Some(&root.id)) {
                branch.business_key.clone_from(&root.business_key);
            }
        }
        Ok(())
    }
}
