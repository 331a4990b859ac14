//! Metrics, through the `metrics` facade. Labels come only from the code, so they are bounded.

use std::time::Duration;

use metrics::{Counter, Histogram, counter, gauge, histogram};

use crate::{
    machine::instance::Instance,
    model::{
        entry::{APPLICATION, Action, Change, Declined, Entry},
        failure::Cause,
        graph::Graph,
        keys::Direction,
        status::Status,
    },
};

pub(crate) struct SagaMeters {
    started: Counter,
    succeeded: Counter,
    compensated: Counter,
    stopped: Counter,
    interventions: Counter,
    recoveries: Counter,
    declined: Counter,
    listeners_parked: Counter,
    mismatches: Counter,
}

impl SagaMeters {
    pub fn new(graph: &Graph) -> Self {
        let labels = [("saga", graph.name.clone()), ("version", graph.version.to_string())];
        Self {
            started: counter!("saga_started_total", &labels),
            succeeded: counter!("saga_succeeded_total", &labels),
            compensated: counter!("saga_compensated_total", &labels),
            stopped: counter!("saga_failed_manual_total", &labels),
            interventions: counter!("saga_manual_interventions_total", &labels),
            recoveries: counter!("saga_recoveries_total", &labels),
            declined: counter!("saga_declined_total", &labels),
            mismatches: counter!("saga_mismatches_total", &labels),
            listeners_parked: counter!("saga_listeners_parked_total", &labels),
        }
    }

    /// Counts an entry that was just committed, and logs it if it needs a person.
    pub fn count_entry(&self, saga: &Instance, entry: &Entry, entered_status: Option<Status>) {
        match &entry.change {
            Change::Started(_) => self.started.increment(1),
            Change::Recovered { .. } => self.recoveries.increment(1),
            Change::Declined(Declined::Unreadable(_)) => {
                tracing::warn!(saga.id = %saga.id, "this node cannot read all of a saga, and leaves it to another");
                self.declined.increment(1);
            }
            Change::Operated { action: Action::Flag, .. } => self.mismatches.increment(1),
            Change::Operated { by, .. } if by != APPLICATION => self.interventions.increment(1),
            Change::ListenerDelayed { error: Some(_), until: None, .. } => {
                tracing::error!(saga.id = %saga.id, "a listener keeps failing, and is parked; the saga's report has its error");
                self.listeners_parked.increment(1);
            }
            _ => {}
        }
        match entered_status {
            Some(Status::Succeeded) => self.succeeded.increment(1),
            Some(Status::Compensated) => self.compensated.increment(1),
            Some(Status::FailedManual) => {
                let (step, cause) = saga.stop.as_ref().map(|why| (why.step(), why.cause())).unzip();
                tracing::error!(saga.id = %saga.id, step, ?cause, "a saga needs a person");
                self.stopped.increment(1);
            }
            _ => {}
        }
    }

    pub fn count_branch(&self) {
        self.started.increment(1);
    }
}

pub(crate) struct StepMeters {
    pub duration: Histogram,
    retries: Counter,
    compensation_retries: Counter,
    unknown_results: Counter,
}

impl StepMeters {
    pub fn new(graph: &Graph, step: &str) -> Self {
        let labels = [("saga", graph.name.clone()), ("step", step.to_owned())];
        Self {
            duration: histogram!("saga_step_duration_seconds", &labels),
            retries: counter!("saga_step_retries_total", &labels),
            compensation_retries: counter!("saga_compensation_retries_total", &labels),
            unknown_results: counter!("saga_unknown_results_total", &labels),
        }
    }

    pub fn count_failure(&self, cause: Cause, direction: Direction, retried: bool) {
        self.unknown_results.increment(cause.leaves_doubt().into());
        let retries = if direction == Direction::Forward {
            &self.retries
        } else {
            &self.compensation_retries
        };
        retries.increment(retried.into());
    }
}

pub(crate) fn count_duplicate(kind: &'static str) {
    counter!("saga_duplicate_commands_total", "kind" => kind).increment(1);
}

pub(crate) fn count_stale_callback() {
    counter!("saga_stale_callbacks_total").increment(1);
}

pub(crate) fn record_commit(took: Duration, writes: usize) {
    histogram!("saga_commit_duration_seconds").record(took);
    histogram!("saga_commit_batch_size").record(writes as f64);
}

pub(crate) fn record_running_age(p95: Duration, max: Duration) {
    gauge!("saga_running_age_p95_seconds").set(p95);
    gauge!("saga_running_age_max_seconds").set(max);
}

pub(crate) fn record_stranded(sagas: usize) {
    gauge!("saga_stranded").set(sagas as f64);
}

pub(crate) fn add_stuck(sagas: f64) {
    metrics::gauge!("saga_stuck").increment(sagas);
}

/// `outcome` says what became of a saga whose committed entries the store no longer had.
pub(crate) fn count_lost_commits(outcome: &'static str) {
    counter!("saga_lost_commits_total", "outcome" => outcome).increment(1);
}

/// `kind` is what was waited for, and `name` that of the service, the `lock` function or the saga.
pub(crate) fn record_wait(kind: &'static str, name: &str, waited: Duration) {
    histogram!("saga_wait_duration_seconds", "for" => kind, "name" => name.to_owned())
        .record(waited);
}

pub(crate) fn record_queue(kind: &'static str, name: &str, waiting: u64, longest: Duration) {
    let labels = [("for", kind.to_owned()), ("name", name.to_owned())];
    gauge!("saga_waiting", &labels).set(waiting as f64);
    gauge!("saga_waiting_longest_seconds", &labels).set(longest);
}

pub(crate) fn record_breaker(service: &str, is_open: bool) {
    gauge!("saga_service_breaker_open", "service" => service.to_owned()).set(u8::from(is_open));
}

pub(crate) fn record_service_pause(service: &str, is_paused: bool) {
    gauge!("saga_service_paused", "service" => service.to_owned()).set(u8::from(is_paused));
}
