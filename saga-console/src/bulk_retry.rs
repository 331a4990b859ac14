//! Retrying everything that a search finds. It outlasts its request, and one runs at a time.

use std::num::NonZeroU32;

use axum::http::StatusCode;
use parking_lot::Mutex;
use saga_core::{
    Error,
    operate::{BulkRetry, Filter, Operator},
};
use serde::{Deserialize, Serialize};
use tokio::task::{self, AbortHandle};

use crate::{error::HttpError, middleware::RequestContext, search::Search};

/// Sagas a second, unless the operator says otherwise.
pub const DEFAULT_RATE: NonZeroU32 = NonZeroU32::new(10).unwrap();

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BulkRetryRequest {
    pub reason: String,
    pub per_second: Option<NonZeroU32>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Serialize)]
pub(crate) struct Progress {
    pub by: String,
    pub search: Search,
    pub dry_run: bool,
    pub matched: u64,
    pub retried: u64,
    pub running: bool,
    /// Why it ended early.
    pub error: Option<String>,
}

#[derive(Default)]
pub(crate) struct BulkRetryRunner(Mutex<Option<(Progress, AbortHandle)>>);

/// [`Operator::retry_all`] over the filters of one search.
pub async fn retry_matching(
    operator: &Operator,
    filters: &[Filter],
    reason: &str,
    per_second: NonZeroU32,
    dry_run: bool,
    mut progress: impl FnMut(BulkRetry),
) -> Result<BulkRetry, Error> {
    let mut total = BulkRetry::default();
    for filter in filters {
        let before = total;
        let add = |part: BulkRetry| {
            total.matched = before.matched + part.matched;
            total.retried = before.retried + part.retried;
            progress(total);
        };
        operator.retry_all(filter, reason, per_second.get(), dry_run, add).await?;
    }
    Ok(total)
}

impl BulkRetryRunner {
    /// The running or the last one.
    pub fn progress(&self) -> Option<Progress> {
        self.0.lock().as_ref().map(|(progress, _)| progress.clone())
    }

    pub async fn begin(
        &self,
        ctx: &RequestContext,
        search: Search,
        request: BulkRetryRequest,
    ) -> Result<(), HttpError> {
        let BulkRetryRequest { reason, per_second, dry_run } = request;
        if reason.trim().is_empty() && !dry_run {
            return Err(Error::Empty("reason").into());
        }
        let filters = search.filters(&ctx.inspector).await?;
        let mut current = self.0.lock();
        if let Some((progress, _)) = current.as_ref().filter(|(progress, _)| progress.running) {
            let message = format!("{} has a bulk retry running: wait, or stop it", progress.by);
            return Err(HttpError::new(StatusCode::CONFLICT, message));
        }
        let (by, ctx) = (ctx.name().to_owned(), ctx.clone());
        let task = tokio::spawn(async move {
            let operator = ctx.engine.operator(ctx.name());
            let rate = per_second.unwrap_or(DEFAULT_RATE);
            let note = |done: BulkRetry| {
                ctx.bulk_retry
                    .update(|now| (now.matched, now.retried) = (done.matched, done.retried));
            };
            let ended = retry_matching(&operator, &filters, &reason, rate, dry_run, note).await;
            let error = ended.err().map(|error| error.to_string());
            ctx.bulk_retry.update(|now| (now.running, now.error) = (false, error));
        });
        let progress =
            Progress { by, search, dry_run, matched: 0, retried: 0, running: true, error: None };
        *current = Some((progress, task.abort_handle()));
        Ok(())
    }

    pub fn stop(&self, by: &str) {
        if let Some((progress, task)) = self.0.lock().as_mut().filter(|(now, _)| now.running) {
            task.abort();
            (progress.running, progress.error) = (false, Some(format!("stopped by {by}")));
        }
    }

    /// A task that was stopped must not write over its successor.
    fn update(&self, change: impl FnOnce(&mut Progress)) {
        let mut current = self.0.lock();
        if let Some((progress, _)) = current.as_mut().filter(|(_, task)| task.id() == task::id()) {
            change(progress);
        }
    }
}
