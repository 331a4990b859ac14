//! Metrics, through the `metrics` facade. Labels come only from the code, so they are bounded.

use std::time::Duration;

use metrics::{Counter, Histogram, counter, gauge, histogram};

use super::{inspector::RunningAge, journal::Journal, node::Node, operator::APPLICATION};
use crate::model::{
    entry::{Action, Change},
    failure::{Cause, Printable},
    graph::Graph,
    ids::GraphId,
    keys::Direction,
    status::Status,
};

pub(super) struct SagaMeters {
    started: Counter,
    succeeded: Counter,
    compensated: Counter,
    stopped: Counter,
    interventions: Counter,
    recoveries: Counter,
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
            mismatches: counter!("saga_mismatches_total", &labels),
            listeners_parked: counter!("saga_listeners_parked_total", &labels),
        }
    }
}

pub(super) struct StepMeters {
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

/// Counts the entry that was just committed, and logs it if it needs a person.
pub(super) fn count_entry(node: &Node, journal: &Journal) {
    let (saga, Some(entry)) = (&journal.instance, journal.last_entry()) else { return };
    let unregistered;
    let meters = match node.catalog.definition(saga.graph_id) {
        Some(definition) => &definition.meters,
        None => {
            unregistered = SagaMeters::new(&saga.graph);
            &unregistered
        }
    };
    match &entry.change {
        Change::Started(_) => meters.started.increment(1),
        Change::Recovered { .. } => meters.recoveries.increment(1),
        Change::Operated { action: Action::Flag, .. } => meters.mismatches.increment(1),
        Change::Operated { by, .. } if by != APPLICATION => meters.interventions.increment(1),
        Change::ListenerDelayed { error: Some(error), until: None, .. } => {
            tracing::error!(saga.id = %saga.id, error = %Printable(error), "a listener keeps failing, and is parked");
            meters.listeners_parked.increment(1);
        }
        _ => {}
    }
    match journal.entered_status {
        Some(Status::Succeeded) => meters.succeeded.increment(1),
        Some(Status::Compensated) => meters.compensated.increment(1),
        Some(Status::FailedManual) => {
            let (step, cause) = saga.stop.as_ref().map(|why| (why.step(), why.cause())).unzip();
            tracing::error!(saga.id = %saga.id, step, ?cause, "a saga needs a person");
            meters.stopped.increment(1);
        }
        _ => {}
    }
}

pub(super) fn count_branch(node: &Node, graph: GraphId) {
    node.catalog.definition(graph).inspect(|definition| definition.meters.started.increment(1));
}

pub(super) fn count_duplicate(kind: &'static str) {
    counter!("saga_duplicate_commands_total", "kind" => kind).increment(1);
}

pub(super) fn count_stale_callback() {
    counter!("saga_stale_callbacks_total").increment(1);
}

pub(super) fn record_commit(took: Duration, writes: usize) {
    histogram!("saga_commit_duration_seconds").record(took);
    histogram!("saga_commit_batch_size").record(writes as f64);
}

pub(super) fn record_age(age: RunningAge) {
    gauge!("saga_running_age_p95_seconds").set(age.p95);
    gauge!("saga_running_age_max_seconds").set(age.max);
}
