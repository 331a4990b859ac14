//! Retries every saga that a filter or a search selects, at a limited rate.

use std::{fmt, time::Duration};

use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::{operator::Operator, pages::Pages, search::Selection};
use crate::{
    engine::error::Error,
    machine::{operator::ActionKind, refusal::Refusal},
    model::ids::SagaId,
};

/// How far a bulk retry has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BulkRetry {
    /// The sagas that matched.
    pub matched: u64,
    /// Those that were retried or, in a dry run, would be. The rest had nothing to retry, or are held.
    pub retried: u64,
}

/// The reason, the rate and the other settings of [`Operator::retry_all`].
#[must_use]
pub struct BulkRetryOptions<'a> {
    reason: String,
    per_second: u32,
    dry_run: bool,
    on_progress: Box<dyn FnMut(BulkRetry) + Send + 'a>,
    is_stopped: Box<dyn FnMut() -> bool + Send + 'a>,
}

impl<'a> BulkRetryOptions<'a> {
    /// The rate unless [`per_second`](Self::per_second) sets another.
    pub const DEFAULT_PER_SECOND: u32 = 10;

    /// Each retried saga's journal records `reason`. It may be empty only in a dry run.
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            per_second: Self::DEFAULT_PER_SECOND,
            dry_run: false,
            on_progress: Box::new(|_| {}),
            is_stopped: Box::new(|| false),
        }
    }

    /// Retries at most this many sagas a second. 0 counts as 1.
    pub fn per_second(mut self, sagas: u32) -> Self {
        self.per_second = sagas.max(1);
        self
    }

    /// Only counts what would be retried. A dry run changes nothing, and its rate is not limited.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Asks before each saga, and ends early if the answer is yes. Unlike dropping the future, that
    /// leaves no retry uncounted.
    pub fn stop_when(mut self, is_stopped: impl FnMut() -> bool + Send + 'a) -> Self {
        self.is_stopped = Box::new(is_stopped);
        self
    }

    /// Calls `report` after each saga, with the counts so far.
    pub fn on_progress(mut self, report: impl FnMut(BulkRetry) + Send + 'a) -> Self {
        self.on_progress = Box::new(report);
        self
    }
}

impl Operator {
    /// Retries every saga that a [`Filter`](super::Filter) or a [selected](super::Inspector::select)
    /// search matches, whatever its page size.
    ///
    /// It goes oldest first. In the queue that needs a person, the stopped sagas come before the
    /// flagged ones. A saga that is held, or has nothing to retry, is counted and skipped.
    ///
    /// ```
    /// use saga_core::{Error, Status, operate::{BulkRetryOptions, Filter, Operator}};
    ///
    /// async fn retry_stopped(operator: &Operator) -> Result<u64, Error> {
    ///     let stopped = Filter::default().status(Status::FailedManual);
    ///     let options = BulkRetryOptions::new("the gateway is back").per_second(5);
    ///     Ok(operator.retry_all(stopped, options).await?.retried)
    /// }
    /// ```
    pub async fn retry_all(
        &self,
        sagas: impl Into<Selection>,
        options: BulkRetryOptions<'_>,
    ) -> Result<BulkRetry, Error> {
        let BulkRetryOptions { reason, per_second, dry_run, mut on_progress, mut is_stopped } =
            options;
        let Selection { filters, as_of } = sagas.into();
        let mut operator = self.clone();
        operator.as_of = as_of;
        let mut next_turn = Instant::now();
        let gap = Duration::from_secs(1) / per_second;
        let mut done = BulkRetry::default();
        for filter in filters {
            let mut pages = Pages::new(&self.node, filter);
            while let Some(page) = pages.next().await? {
                for row in page {
                    if as_of.is_some_and(|moment| row.projection.updated_at > moment) {
                        continue;
                    } else if !dry_run {
                        sleep_until(next_turn).await;
                    }
                    if is_stopped() {
                        return Ok(done);
                    }
                    let began = Instant::now();
                    let result = if dry_run {
                        operator.could_retry(&row.id).await
                    } else {
                        operator.retry(&row.id, &reason).await
                    };
                    match result {
                        Ok(()) => {
                            done.retried += 1;
                            next_turn = began + gap;
                        }
                        Err(
                            Error::Refused(_)
                            | Error::NotFound(_)
                            | Error::Corrupt { .. }
                            | Error::Erased(_)
                            | Error::Encryption { .. },
                        ) => {}
                        Err(error) => return Err(error),
                    }
                    done.matched += 1;
                    on_progress(done);
                }
            }
        }
        Ok(done)
    }

    async fn could_retry(&self, id: &SagaId) -> Result<(), Error> {
        let saga = &self.node.with_store_timeout(self.node.journals.load(id)).await?.instance;
        self.check(saga, ActionKind::Retry)?;
        let legal = saga.hold.is_none()
            && saga.legal_actions(&self.node.journals.graphs()).contains(&ActionKind::Retry);
        if legal { Ok(()) } else { Err(Refusal::NothingToRetry.into()) }
    }
}

impl fmt::Debug for BulkRetryOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkRetryOptions")
            .field("reason", &self.reason)
            .field("per_second", &self.per_second)
            .field("dry_run", &self.dry_run)
            .finish_non_exhaustive()
    }
}
