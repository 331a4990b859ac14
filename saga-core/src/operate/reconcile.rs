//! Checking finished sagas against the business facts.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::pages::Pages;
use crate::{
    definition::{
        error::{BoxError, describe},
        saga::Saga,
    },
    engine::{
        api::{Engine, outcome::Outcome},
        append::append,
        error::Error,
    },
    model::{
        entry::{Action, Change},
        failure::clip,
        ids::SagaId,
        status::Status,
    },
    store::filter::Filter,
};

/// Who the journal names for a mismatch.
const RECONCILIATION: &str = "reconciliation";
/// How many checks run at once. Each probably calls a participant.
const AT_ONCE: usize = 16;

/// What [`Engine::reconcile`] found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reconciliation {
    /// How many sagas agree with the facts.
    pub matched: u64,
    /// How many do not. They are flagged, unless a person has dismissed that same mismatch.
    pub mismatched: u64,
    /// How many could not be checked, because the check failed or the saga did not load.
    pub unchecked: u64,
    /// The first of those, and why.
    pub first_error: Option<(SagaId, String)>,
}

impl Engine {
    /// Runs `check` on each finished saga of `S`'s name that matches `filter`, whose `limit` plays no part.
    ///
    /// The check compares the saga's outcome with the business facts, and returns `Some(what is wrong)`
    /// for a mismatch. That saga is flagged for a person, raises `on_needs_attention`, and is kept from
    /// retention until somebody [dismisses](crate::operate::Operator::dismiss) it.
    pub async fn reconcile<S: Saga>(
        &self,
        filter: &Filter,
        check: impl AsyncFn(&Outcome<S>) -> Result<Option<String>, BoxError>,
    ) -> Result<Reconciliation, Error> {
        let wanted = |status: &Status| {
            status.is_finished() && (filter.statuses.is_empty() || filter.statuses.contains(status))
        };
        let statuses: Vec<_> = Status::ALL.iter().copied().filter(wanted).collect();
        let mut found = Reconciliation::default();
        if statuses.is_empty() {
            return Ok(found);
        }
        let mut pages = Pages::new(&self.node, Filter { statuses, ..filter.clone().saga(S::NAME) });
        while let Some(page) = pages.next().await? {
            let checks: Vec<_> =
                page.into_iter().map(|row| self.check_one(row.id, &check)).collect();
            let findings: Vec<_> = stream::iter(checks).buffered(AT_ONCE).try_collect().await?;
            for finding in findings {
                match finding {
                    Finding::Matched => found.matched += 1,
                    Finding::Mismatched => found.mismatched += 1,
                    Finding::Unchecked(id, error) => {
                        tracing::warn!(saga.id = %id, "a saga could not be reconciled");
                        found.unchecked += 1;
                        found.first_error.get_or_insert((id, error));
                    }
                    Finding::NotFinal => {}
                }
            }
        }
        Ok(found)
    }

    async fn check_one<S: Saga>(
        &self,
        id: SagaId,
        check: &impl AsyncFn(&Outcome<S>) -> Result<Option<String>, BoxError>,
    ) -> Result<Finding, Error> {
        let outcome = match self.node.with_store_timeout(self.final_outcome::<S>(&id)).await {
            Ok(Some(outcome)) => outcome,
            Ok(None) | Err(Error::NotFound(_) | Error::Erased(_)) => return Ok(Finding::NotFinal),
            Err(
                error @ (Error::BadState(_) | Error::Corrupt { .. } | Error::Encryption { .. }),
            ) => {
                return Ok(Finding::Unchecked(id, error.to_string()));
            }
            Err(error) => return Err(error),
        };
        let reason = match check(&outcome).await {
            Ok(None) => return Ok(Finding::Matched),
            Ok(Some(mismatch)) => clip(mismatch),
            Err(error) => return Ok(Finding::Unchecked(id, clip(describe(&*error)))),
        };
        let flagged = append(&self.node, &id, |saga| {
            let is_new = !saga.mismatches.contains(&reason);
            Ok((is_new.then(|| Change::operated(RECONCILIATION, &reason, Action::Flag)), ()))
        });
        match flagged.await {
            Ok(()) | Err(Error::NotFound(_) | Error::Erased(_)) => Ok(Finding::Mismatched),
            Err(error) => Err(error),
        }
    }

    /// An outcome is not final while the root may still undo it, or a dropped branch is being undone.
    async fn final_outcome<S: Saga>(&self, id: &SagaId) -> Result<Option<Outcome<S>>, Error> {
        let journal = self.node.journals.load_whole(id).await?;
        let root = match &journal.instance.start.parent {
            Some(parent) => self.node.journals.load(&parent.root).await?,
            None => journal.clone(),
        };
        let root = &root.instance;
        if !root.status().is_finished() || root.has_branch_undoing_alone() {
            return Ok(None);
        }
        let statuses = Status::ALL.iter().copied().filter(|it| !it.is_finished()).collect();
        let unfinished = Filter { statuses, ..Filter::default().root(root.id.clone()).limit(1) };
        if !root.forks.is_empty() && !self.node.list(&unfinished).await?.is_empty() {
            return Ok(None);
        }
        Outcome::load(&self.node, journal).await.map(Some)
    }
}

enum Finding {
    Matched,
    Mismatched,
    Unchecked(SagaId, String),
    /// It may yet be undone, or has been purged.
    NotFinal,
}
