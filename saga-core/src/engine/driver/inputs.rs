//! Gathers what an attempt is given: its states, its keys, and why it woke.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::future::try_join_all;
use tokio::time::Instant;
use tracing::Span;

use super::state::Driver;
use crate::{
    definition::{
        attempt::{Attempt, Snapshot, Undo},
        branch_states::StoredBranch,
        context::{Hints, KeySource, Placement, StepContext, Wake},
        state::AnyState,
    },
    engine::{
        catalog::{Catalog, Definition},
        error::Error,
        journal::Journal,
        node::Node,
        telemetry::trace,
    },
    machine::{
        instance::{Instance, PauseKind, Task, Visit, Woke},
        mailbox::Queued,
    },
    model::Seq,
};

/// The stored states that an attempt reads.
#[derive(Default)]
pub(crate) struct Inputs {
    state: Bytes,
    /// The entry that holds it.
    state_entry: Seq,
    paused_state: Option<Bytes>,
    committed_state: Bytes,
    branches: Vec<StoredBranch>,
}

/// Whether a forward step runs after its own pause has timed out.
fn has_timed_out(visit: &Visit) -> bool {
    visit.woke == Woke::TimedOut && visit.task == Task::Process && visit.paused_itself()
}

impl Inputs {
    pub fn bytes(&self) -> usize {
        let others = self.paused_state.iter().chain(self.branches.iter().flatten());
        self.state.len() + self.committed_state.len() + others.map(Bytes::len).sum::<usize>()
    }

    pub async fn read(
        node: &Node,
        definition: &Definition,
        journal: &Journal,
    ) -> Result<Self, Error> {
        let saga = &journal.instance;
        let state = node.journals.state(journal, saga.state).await?;
        let mut inputs = Self { state, state_entry: saga.state, ..Self::default() };
        if let Some(visit) = saga.visit().filter(|visit| has_timed_out(visit)) {
            inputs.paused_state = Some(inputs.state.clone());
            if definition.rewinds(visit) {
                inputs.state = node.journals.state(journal, visit.before).await?;
                inputs.state_entry = visit.before;
            }
        }
        if let Some(applied) = saga.undoing() {
            inputs.committed_state = node.journals.state(journal, applied.state).await?;
        }
        if let Some(fork) = saga.visit().and_then(|visit| saga.forks.get(visit.joins?)) {
            let results = saga.branch_ids(fork).zip(fork.results());
            let results =
                Vec::from_iter(results.map(|(id, it)| (id, it.map_err(Option::<&_>::cloned))));
            let read = async |(id, result)| match result {
                Ok(seq) => node.journals.stored_state(id, seq).await.map(Ok),
                Err(failure) => Ok(Err(failure)),
            };
            inputs.branches = try_join_all(results.into_iter().map(read)).await?;
        }
        Ok(inputs)
    }

    /// Fails, with the reason, if this build would misread or drop any of them or of the callback.
    ///
    /// It skips the entries that `is_known`, and returns the step's state if it has loaded that.
    pub fn check(
        &self,
        catalog: &Catalog,
        definition: &Definition,
        saga: &Instance,
        is_known: impl Fn(Seq) -> bool,
    ) -> Result<Option<(Seq, AnyState)>, String> {
        let Some(visit) = saga.visit() else { return Ok(None) };
        let read = |seq, state| if is_known(seq) { Ok(None) } else { definition.read_state(state) };
        let seq = self.state_entry;
        let loaded = read(seq, &self.state)?;
        if let Some(state) = self.paused_state.as_ref().filter(|_| saga.state != seq) {
            read(saga.state, state)?;
        }
        if let Some(applied) = saga.undoing().filter(|applied| applied.state != seq) {
            read(applied.state, &self.committed_state)?;
        }
        let forked = visit.joins.and_then(|fork| saga.graph.step(&saga.forks.get(fork)?.step));
        let names = forked.iter().flat_map(|step| &step.fork).flat_map(|fork| &fork.sagas);
        for (name, state) in names.cycle().zip(&self.branches) {
            let child = definition.children.get(name).and_then(|id| catalog.definition(*id));
            if let (Some(child), Ok(state)) = (child, state) {
                child.read_state(state)?;
            }
        }
        if let Some(Queued { callback, .. }) = saga.mailbox.first().filter(|_| visit.woke == Woke::Resumed)
            // One that was read for another step is rejected if it does not fit.
            && callback.read_as.as_ref().is_some_and(|read| read.receiver == visit.receiver())
        {
            definition.check_callback(callback)?;
        }
        Ok(loaded.map(|state| (seq, state)))
    }
}

impl Driver<'_> {
    /// `None` if the saga is not where the last entry should have left it.
    pub(super) fn prepare_attempt(
        &mut self,
        inputs: Inputs,
        placement: Placement,
        times_out_at: Instant,
    ) -> Option<(Attempt, Span)> {
        let saga = &self.journal.instance;
        let visit = saga.visit()?;
        let span = trace::attempt_span(visit);
        let undoing = if visit.task == Task::Revert { saga.undoing() } else { None };
        let context = StepContext {
            keys: KeySource {
                saga_id: saga.id.clone(),
                business_key: saga.start.business_key.clone(),
                seed: saga.start.seed,
                format: self.definition.options.key,
            },
            key: OnceLock::new(),
            undoes: undoing.map(|applied| (applied.step.clone(), applied.visit)),
            forward_key: OnceLock::new(),
            version: saga.graph.version,
            step: visit.step.clone(),
            placement,
            visit: visit.number,
            direction: visit.direction(),
            rules: visit.rules,
            attempt: visit.attempts,
            last_unknown: visit.last_unknown,
            times_out_at,
            traceparent: trace::traceparent(&span).or_else(|| saga.start.traceparent.clone()),
            hints: Hints::new(saga.hints.clone()),
            outbox: Default::default(),
            correlation_ids: Default::default(),
            cancellation: Default::default(),
            key_uses: Default::default(),
        };
        let seq = inputs.state_entry;
        let loaded = self.typed_state.take().filter(|(of, _)| *of == seq).map(|(_, state)| state);
        let attempt = Attempt {
            context: Arc::new(context),
            state: Snapshot { bytes: inputs.state, loaded },
            wake: match visit.woke {
                Woke::First => Wake::First,
                Woke::Resumed => Wake::Resumed(saga.mailbox.first()?.callback.payload.clone()),
                Woke::TimedOut => Wake::TimedOut,
            },
            callback_completes: visit
                .pause
                .is_some_and(|pause| pause.kind == PauseKind::Completing),
            paused_state: inputs.paused_state,
            joined: visit.joins.map(|fork| {
                (saga.graph.executor_of(&saga.forks[fork].step).into(), inputs.branches)
            }),
            undo: undoing.zip(saga.failure.clone()).map(|(applied, failure)| Undo {
                failure,
                in_doubt: applied.in_doubt || applied.lacks_result,
                committed_state: inputs.committed_state,
            }),
        };
        Some((attempt, span))
    }
}
