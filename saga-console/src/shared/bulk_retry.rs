//! Runs bulk retries and their dry runs in the background, and keeps their progress for later requests.
//!
//! A console runs at most one real retry at a time.

use std::{collections::VecDeque, num::NonZeroU32, sync::Arc};

use axum::http::StatusCode;
use parking_lot::Mutex;
use saga_core::{
    Engine, Error, Timestamp,
    operate::{BulkRetry, BulkRetryOptions, Search},
};
use serde::{Deserialize, Serialize};

use crate::{auth::random_token, error::HttpError};

/// How many dry runs, and how many real ones, are remembered once they have ended.
const REMEMBERED: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BulkRetryRequest {
    pub reason: String,
    pub per_second: Option<NonZeroU32>,
    #[serde(default)]
    pub dry_run: bool,
    /// That of the dry run which the caller has seen, and how many that would retry.
    pub as_of: Option<i64>,
    pub planned: Option<u64>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Progress {
    pub id: String,
    pub by: String,
    pub search: Search,
    pub dry_run: bool,
    /// The one that it was given, or else when it began, in milliseconds.
    pub as_of: i64,
    pub planned: Option<u64>,
    pub matched: u64,
    pub retried: u64,
    pub running: bool,
    /// Why it ended early, or is about to.
    pub error: Option<String>,
}

/// The newest first.
#[derive(Clone, Default)]
pub(crate) struct BulkRetryRunner(Arc<Mutex<VecDeque<Progress>>>);

impl BulkRetryRunner {
    pub fn progress(&self, id: &str) -> Result<Progress, HttpError> {
        let unknown = "this console does not know that bulk retry: it may run on another node, or have ended long ago";
        self.find(|job| job.id == id).ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, unknown))
    }

    /// The newest that is real or, if it is newer, the caller's own dry run.
    pub fn latest_for(&self, caller: &str) -> Option<Progress> {
        self.find(|job| !job.dry_run || job.by == caller)
    }

    pub fn running(&self) -> Option<Progress> {
        self.find(|job| job.running && !job.dry_run)
    }

    fn find(&self, test: impl Fn(&&Progress) -> bool) -> Option<Progress> {
        self.0.lock().iter().find(test).cloned()
    }

    /// Starts to retry what `search` finds, in the name of `by`. A repeat gets the first one's progress.
    pub async fn start(
        &self,
        engine: &Engine,
        by: &str,
        search: Search,
        request: BulkRetryRequest,
    ) -> Result<Progress, HttpError> {
        let BulkRetryRequest { reason, per_second, dry_run, as_of, planned } = request;
        if reason.trim().is_empty() && !dry_run {
            return Err(Error::Empty("reason").into());
        }
        let inspector = engine.inspector();
        let moment = as_of.map_or(inspector.now(), Timestamp::from_millis);
        let selection = match as_of {
            Some(_) => inspector.select_as_of(&search, moment).await?,
            None => inspector.select(&search).await?,
        };
        let job = Progress {
            id: random_token(),
            by: by.to_owned(),
            search,
            dry_run,
            as_of: moment.as_millis(),
            planned,
            matched: 0,
            retried: 0,
            running: true,
            error: None,
        };
        if let Some(first) = self.add(&job)? {
            return Ok(first);
        }
        let (operator, runner, id) = (engine.operator(by), self.clone(), job.id.clone());
        tokio::spawn(async move {
            let record = |done: BulkRetry| {
                runner.update(&id, |job| (job.matched, job.retried) = (done.matched, done.retried));
            };
            let is_stopped = || runner.progress(&id).is_ok_and(|job| job.error.is_some());
            let options = BulkRetryOptions::new(reason).dry_run(dry_run);
            let mut options = options.on_progress(record).stop_when(is_stopped);
            if let Some(rate) = per_second {
                options = options.per_second(rate.get());
            }
            let failure = operator.retry_all(selection, options).await.err();
            runner.update(&id, |job| {
                job.running = false;
                job.error = failure.map(|error| error.to_string()).or(job.error.take());
            });
        });
        Ok(job)
    }

    /// Returns the job that it repeats, if it is a repeat. One that was stopped may be begun again.
    fn add(&self, new: &Progress) -> Result<Option<Progress>, HttpError> {
        let mut jobs = self.0.lock();
        let mut real = jobs.iter().filter(|job| !job.dry_run && !new.dry_run);
        let is_same = |job: &&Progress| {
            job.error.is_none() && (job.as_of, &job.search) == (new.as_of, &new.search)
        };
        if let Some(first) = real.clone().find(is_same) {
            return Ok(Some(first.clone()));
        } else if let Some(running) = real.find(|job| job.running) {
            let message = format!("{} has a bulk retry running: wait, or stop it", running.by);
            return Err(HttpError::new(StatusCode::CONFLICT, message));
        }
        jobs.push_front(new.clone());
        let mut ended = 0;
        jobs.retain(|job| {
            let counts = !job.running && job.dry_run == new.dry_run;
            ended += usize::from(counts);
            !counts || ended <= REMEMBERED
        });
        Ok(None)
    }

    /// It ends before its next saga.
    pub fn stop(&self, id: &str, by: &str) {
        self.update(id, |job| {
            if job.running {
                job.error.get_or_insert_with(|| format!("stopped by {by}"));
            }
        });
    }

    fn update(&self, id: &str, change: impl FnOnce(&mut Progress)) {
        if let Some(job) = self.0.lock().iter_mut().find(|job| job.id == id) {
            change(job);
        }
    }
}
