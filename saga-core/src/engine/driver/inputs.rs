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
        context::{Hints, KeySource, StepContext, Wake},
    },
    engine::{error::Error, journal::Journal, node::Node, telemetry::trace},
    machine::instance::{PauseKind, Task, Visit, Woke},
};

/// The stored states that an attempt reads.
#[derive(Default)]
pub(super) struct Inputs {
    state: Bytes,
    paused_state: Option<Bytes>,
    committed_state: Bytes,
    branches: Vec<Bytes>,
}

/// After its own pause has timed out, a forward step starts again from the state before it.
fn rewinds(visit: &Visit) -> bool {
    visit.woke == Woke::TimedOut && visit.task == Task::Process && visit.paused_itself()
}

impl Inputs {
    pub fn bytes(&self) -> usize {
        let others = self.paused_state.iter().chain(&self.branches);
        self.state.len() + self.committed_state.len() + others.map(Bytes::len).sum::<usize>()
    }

    pub async fn read(node: &Node, journal: &Journal) -> Result<Self, Error> {
        let saga = &journal.instance;
        let mut inputs =
            Self { state: node.journals.state(journal, saga.state).await?, ..Self::default() };
        if let Some(visit) = saga.visit()
            && rewinds(visit)
        {
            let before = node.journals.state(journal, visit.before).await?;
            inputs.paused_state = Some(std::mem::replace(&mut inputs.state, before));
        }
        if let Some(applied) = saga.undoing() {
            inputs.committed_state = node.journals.state(journal, applied.state).await?;
        }
        if let Some(fork) = saga.visit().and_then(|visit| saga.forks.get(visit.joins?)) {
            let states = saga.branch_ids(fork).zip(fork.final_states());
            let reads: Vec<_> =
                states.map(|(id, seq)| node.journals.stored_state(id, seq)).collect();
            inputs.branches = try_join_all(reads).await?;
        }
        Ok(inputs)
    }
}

impl Driver<'_> {
    /// `None` if the saga is not where the last entry should have left it.
    pub(super) fn prepare_attempt(
        &mut self,
        inputs: Inputs,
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
            visit: visit.number,
            direction: visit.direction(),
            rules: visit.rules,
            attempt: visit.attempts,
            last_unknown: visit.last_unknown,
            times_out_at,
            traceparent: trace::traceparent(&span).or_else(|| saga.start.traceparent.clone()),
            hints: Hints::new(saga.hints.clone()),
            outbox: Default::default(),
        };
        let seq = if rewinds(visit) { visit.before } else { saga.state };
        let loaded = self.typed_state.take().filter(|(of, _)| *of == seq).map(|(_, state)| state);
        let attempt = Attempt {
            context: Arc::new(context),
            state: Snapshot { bytes: inputs.state, loaded },
            wake: match visit.woke {
                Woke::First => Wake::First,
                Woke::Resumed => Wake::Resumed(saga.mailbox.first()?.payload.clone()),
                Woke::TimedOut => Wake::TimedOut,
            },
            callback_completes: visit
                .pause
                .is_some_and(|pause| pause.kind == PauseKind::Completing),
            paused_state: inputs.paused_state,
            joined: visit.joins.map(|fork| (saga.forks[fork].step.clone(), inputs.branches)),
            undo: undoing.zip(saga.failure.clone()).map(|(applied, failure)| Undo {
                failure,
                in_doubt: applied.in_doubt,
                committed_state: inputs.committed_state,
            }),
        };
        Some((attempt, span))
    }
}
