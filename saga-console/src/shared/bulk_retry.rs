//! Runs a bulk retry in the background, and keeps its progress for later requests to show.
//!
//! A console runs at most one at a time.

use std::{num::NonZeroU32, sync::Arc};

use axum::http::StatusCode;
use parking_lot::Mutex;
use saga_core::{
    Engine, Error,
    operate::{BulkRetry, Filter, Operator},
};
use serde::{Deserialize, Serialize};
use tokio::task::{self, AbortHandle};

use crate::{error::HttpError, search::Search};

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

/// The bulk retry that is running, or else the last one.
#[derive(Clone, Default)]
pub(crate) struct BulkRetryRunner(Arc<Mutex<Option<Job>>>);

struct Job {
    progress: Progress,
    task: AbortHandle,
}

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
    pub fn progress(&self) -> Option<Progress> {
        self.0.lock().as_ref().map(|job| job.progress.clone())
    }

    /// Starts to retry what `search` finds, in the name of `by`, unless a bulk retry is running.
    pub async fn start(
        &self,
        engine: &Engine,
        by: &str,
        search: Search,
        request: BulkRetryRequest,
    ) -> Result<(), HttpError> {
        let BulkRetryRequest { reason, per_second, dry_run } = request;
        if reason.trim().is_empty() && !dry_run {
            return Err(Error::Empty("reason").into());
        }
        let filters = search.filters(&engine.inspector()).await?;
        let mut current = self.0.lock();
        if let Some(Job { progress, .. }) = &*current
            && progress.running
        {
            let message = format!("{} has a bulk retry running: wait, or stop it", progress.by);
            return Err(HttpError::new(StatusCode::CONFLICT, message));
        }
        let operator = engine.operator(by);
        let runner = self.clone();
        let task = tokio::spawn(async move {
            let record = |done: BulkRetry| {
                runner.update(|progress| {
                    progress.matched = done.matched;
                    progress.retried = done.retried;
                });
            };
            let rate = per_second.unwrap_or(DEFAULT_RATE);
            let result = retry_matching(&operator, &filters, &reason, rate, dry_run, record).await;
            runner.update(|progress| progress.end(result.err().map(|error| error.to_string())));
        });
        let by = by.to_owned();
        let progress =
            Progress { by, search, dry_run, matched: 0, retried: 0, running: true, error: None };
        *current = Some(Job { progress, task: task.abort_handle() });
        Ok(())
    }

    pub fn stop(&self, by: &str) {
        if let Some(job) = &mut *self.0.lock()
            && job.progress.running
        {
            job.task.abort();
            job.progress.end(Some(format!("stopped by {by}")));
        }
    }

    /// Changes the progress only if the calling task is the current job's. An aborted task runs on
    /// to its next `await`, and must not overwrite the progress of the job that replaced it.
    fn update(&self, change: impl FnOnce(&mut Progress)) {
        if let Some(job) = &mut *self.0.lock()
            && job.task.id() == task::id()
        {
            change(&mut job.progress);
        }
    }
}

impl Progress {
    fn end(&mut self, error: Option<String>) {
        self.running = false;
        self.error = error;
    }
}
