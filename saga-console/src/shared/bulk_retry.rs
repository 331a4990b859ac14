//! Runs a bulk retry in the background, and keeps its progress for later requests to show.
//!
//! A console runs at most one at a time.

use std::{num::NonZeroU32, sync::Arc};

use axum::http::StatusCode;
use parking_lot::Mutex;
use saga_core::{
    Engine, Error,
    operate::{BulkRetry, BulkRetryOptions, Search},
};
use serde::{Deserialize, Serialize};
use tokio::task::{self, AbortHandle};

use crate::error::HttpError;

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
        let selection = engine.inspector().select(&search).await?;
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
            let mut options = BulkRetryOptions::new(reason).dry_run(dry_run).on_progress(record);
            if let Some(rate) = per_second {
                options = options.per_second(rate.get());
            }
            let result = operator.retry_all(selection, options).await;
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

    /// JsonDiff the progress only if the calling task is the current job's. An aborted task runs on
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
