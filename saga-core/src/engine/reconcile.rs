//! Checking finished sagas against the business facts.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{Engine, error::Error, run::Outcome};
use crate::{
    definition::{
        error::{BoxError, describe},
        saga::Saga,
    },
    model::{
        entry::{Action, Change},
        failure::{Printable, clip},
        ids::SagaId,
        status::Status,
    },
    store::query::Filter,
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
        let mut pages = self.node.pages(Filter { statuses, ..filter.clone().saga(S::NAME) });
        while let Some(page) = pages.next().await? {
            let checks: Vec<_> =
                page.into_iter().map(|row| self.check_one(row.id, &check)).collect();
            let verdicts: Vec<_> = stream::iter(checks).buffered(AT_ONCE).try_collect().await?;
            for verdict in verdicts {
                match verdict {
                    Verdict::Matched => found.matched += 1,
                    Verdict::Mismatched => found.mismatched += 1,
                    Verdict::Unchecked(id, error) => {
                        tracing::warn!(saga.id = %id, error = %Printable(&error), "a saga could not be reconciled");
                        found.unchecked += 1;
                        found.first_error.get_or_insert((id, error));
                    }
                    Verdict::NotFinal => {}
                }
            }
        }
        Ok(found)
    }

    async fn check_one<S: Saga>(
        &self,
        id: SagaId,
        check: &impl AsyncFn(&Outcome<S>) -> Result<Option<String>, BoxError>,
    ) -> Result<Verdict, Error> {
        let outcome = match self.node.bounded(self.final_outcome::<S>(&id)).await {
            Ok(Some(outcome)) => outcome,
            Ok(None) | Err(Error::NotFound(_)) => return Ok(Verdict::NotFinal),
            Err(error @ (Error::BadState(_) | Error::Corrupt { .. })) => {
                return Ok(Verdict::Unchecked(id, error.to_string()));
            }
            Err(error) => return Err(error),
        };
        let reason = match check(&outcome).await {
            Ok(None) => return Ok(Verdict::Matched),
            Ok(Some(mismatch)) => clip(mismatch),
            Err(error) => return Ok(Verdict::Unchecked(id, clip(describe(&*error)))),
        };
        let flagged = self.node.amend(&id, &[], |saga| {
            let (by, reason) = (RECONCILIATION.to_owned(), reason.clone());
            let is_new = !saga.mismatches.contains(&reason);
            Ok((
                is_new.then_some(Change::Operated {
                    by,
                    reason,
                    token: None,
                    action: Action::Flag,
                }),
                (),
            ))
        });
        match flagged.await {
            Ok(()) | Err(Error::NotFound(_)) => Ok(Verdict::Mismatched),
            Err(error) => Err(error),
        }
    }

    /// A branch's outcome is not final while its root may still undo it.
    async fn final_outcome<S: Saga>(&self, id: &SagaId) -> Result<Option<Outcome<S>>, Error> {
        let journal = self.node.load(id).await?;
        let root = match &journal.instance.start.parent {
            Some(parent) => self.node.load(&parent.root).await?,
            None => journal.clone(),
        };
        if !root.instance.status().is_finished() {
            return Ok(None);
        }
        Outcome::load(&self.node, journal).await.map(Some)
    }
}

enum Verdict {
    Matched,
    Mismatched,
    Unchecked(SagaId, String),
    /// It may yet be undone, or has been purged.
    NotFinal,
}
