//! One registered version of a saga, with its executors and their settings.

use std::{collections::HashMap, sync::Arc, time::Duration};

use crate::{
    definition::{
        binding::BoundStep, listener::AnyListener, saga::SagaOptions, signal::SignalType,
        state::StateType,
    },
    engine::{
        admission::Service,
        telemetry::metrics::{SagaMeters, StepMeters},
    },
    machine::instance::{Task, Visit},
    model::{
        Name, entry::Start, graph::Graph, ids::GraphId, keys::Seed, retry::RetryPolicy,
        time::Timestamp,
    },
};

/// One version of one saga, ready to run.
pub(crate) struct Definition {
    pub id: GraphId,
    pub graph: Arc<Graph>,
    pub state: StateType,
    pub options: SagaOptions,
    pub signals: Vec<SignalType>,
    /// Whether this node has its executors, and may run them.
    pub runs: bool,
    pub(super) steps: Vec<ReadyStep>,
    pub children: HashMap<String, GraphId>,
    pub listener: Option<Arc<dyn AnyListener>>,
    pub meters: SagaMeters,
}

/// An executor, with the settings that it inherits filled in.
pub(crate) struct ReadyStep {
    pub bound: BoundStep,
    pub retry: RetryPolicy,
    pub timeout: Duration,
    pub service: Option<Arc<Service>>,
    pub meters: StepMeters,
}

impl Definition {
    /// The first entry of a new saga of this version.
    pub fn start(&self, business_key: Name, now: Timestamp) -> Start {
        Start {
            graph: self.id,
            business_key,
            seed: Seed::generate(),
            deadline: self.options.deadline.map(|allowed| now + allowed),
            parent: None,
            traceparent: None,
        }
    }

    /// Whether the application gave its executors, and did not only declare it.
    pub fn is_own(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Whether the time-out of this visit's pause gives the state from before the step.
    pub fn rewinds(&self, visit: &Visit) -> bool {
        visit.task == Task::Process
            && visit.paused_itself()
            && self.step(&visit.step).is_some_and(|step| step.bound.rewinds)
    }

    pub fn step(&self, name: &str) -> Option<&ReadyStep> {
        self.steps.iter().find(|step| step.bound.placement.name == name)
    }
}
