//! Applies a queued signal to the state, and commits the answer.

use bytes::Bytes;

use super::{
    commit::Attachments,
    state::{Driver, Lost},
};
use crate::{
    definition::{
        attempt::Snapshot,
        signal::{Progress, Rejected, SignalType},
    },
    engine::{
        catalog::Definition,
        error::Error,
        journal::{Draft, Journal},
        node::Node,
    },
    machine::instance::Instance,
    model::{
        entry::{Change, SentSignal},
        label::Labels,
    },
};

/// What answering a signal needs.
pub(crate) struct SignalInputs {
    known: SignalType,
    state: Bytes,
    /// The state that a time-out would rewind to, which must get the change too.
    before: Option<Bytes>,
}

impl SignalInputs {
    /// The inner error says why this build must leave the signal to another.
    pub async fn read(
        node: &Node,
        definition: &Definition,
        journal: &Journal,
        signal: &SentSignal,
    ) -> Result<Result<Self, String>, Error> {
        let saga = &journal.instance;
        let state = node.journals.state(journal, saga.state).await?;
        let before =
            match saga.visit().filter(|it| definition.rewinds(it) && it.before != saga.state) {
                Some(visit) => Some(node.journals.state(journal, visit.before).await?),
                None => None,
            };
        let readable = before
            .iter()
            .chain([&state])
            .try_for_each(|state| definition.read_state(state).map(drop));
        let known = readable.and_then(|()| definition.signal_type(signal));
        Ok(known.map(|&known| Self { known, state, before }))
    }
}

/// Why the signal is rejected without being read, if it is.
pub(crate) fn outright_rejection(
    node: &Node,
    definition: &Definition,
    saga: &Instance,
    signal: &SentSignal,
) -> Option<String> {
    // Each try of an undo must see the same state.
    if saga.is_turning_back() {
        return Some("the saga has turned back".to_owned());
    }
    let declares = |version: &Definition| version.signals.iter().any(|it| signal.name == *it.name);
    let graph = &definition.graph;
    let mut versions = node.catalog.definitions().iter().filter(|it| it.graph.name == graph.name);
    // Its sender did not have this version, and no deploy will change that one's state type.
    (!declares(definition) && versions.any(declares))
        .then(|| format!("version {} of the saga has another state type", graph.version))
}

fn progress(saga: &Instance, definition: &Definition) -> Progress {
    let steps = |test: fn(&Instance, &str) -> bool| {
        let steps = saga.visits.iter().map(|(step, _)| step).filter(|step| test(saga, step));
        steps.map(|step| saga.graph.executor_of(step).into()).collect()
    };
    Progress {
        begun: steps(Instance::has_begun),
        finished: steps(Instance::has_finished),
        forked: (!saga.forks.is_empty()).then(|| definition.graph.clone()),
        state: Some(definition.state.id),
    }
}

impl Driver<'_> {
    pub(super) async fn answer_signal(&mut self, signal: SentSignal) -> Result<(), Lost> {
        let saga = &self.journal.instance;
        if let Some(why) = outright_rejection(self.node, self.definition, saga, &signal) {
            return self.commit(rejection(why)).await;
        }
        let inputs =
            match SignalInputs::read(self.node, self.definition, &self.journal, &signal).await {
                Ok(Ok(inputs)) => inputs,
                Ok(Err(reason)) => return self.decline(reason).await,
                Err(error) => return self.decline_or_drop(error).await,
            };
        let (changed, before) = match self.apply(&signal, &inputs) {
            Ok(changed) => changed,
            Err(Rejected(why)) => return self.commit(rejection(why)).await,
        };
        let mut rewinds_to = None;
        if before.is_some() {
            let spare = Draft { state: before, ..Change::SpareState.into() };
            let seq = self.journal.instance.head + 1;
            self.commit_with(spare, Attachments::default()).await?;
            let is_stored =
                self.journal.last_entry().is_some_and(|it| matches!(it.change, Change::SpareState));
            // Whatever came between may have changed the answer, so the loop begins again.
            if !is_stored
                || self.journal.instance.head != seq
                || self.journal.instance.due_signal().is_none()
            {
                return Ok(());
            }
            rewinds_to = Some(seq);
        }
        let change = Change::SignalAnswered { rejected: None, rewinds_to };
        self.commit_with(Draft { change, ..changed }, Attachments::default()).await
    }

    /// A draft with the new state, and the new state to rewind to.
    fn apply(
        &self,
        signal: &SentSignal,
        inputs: &SignalInputs,
    ) -> Result<(Draft, Option<Bytes>), Rejected> {
        let progress = progress(&self.journal.instance, self.definition);
        let apply = |state: &Bytes| -> Result<Snapshot, Rejected> {
            let changed = (inputs.known.apply)(&signal.payload, state, &progress)?;
            Error::check_size("state", changed.bytes.len(), self.node.settings.limits.state_bytes)
                .map(|()| changed)
                .map_err(|why| Rejected::because(why.to_string()))
        };
        let state = apply(&inputs.state)?;
        let before = inputs.before.as_ref().map(apply).transpose()?;
        let indexed = self.definition.state.index(&state.bytes, state.as_any());
        let indexed = indexed.map_err(|why| Rejected::because(why.to_string()))?;
        let labels = Labels { indexed, ..Labels::default() };
        Ok((
            Draft { change: Change::SpareState, state: Some(state.bytes), labels },
            before.map(|it| it.bytes),
        ))
    }
}

pub(super) fn rejection(why: String) -> Change {
    Change::SignalAnswered { rejected: Some(why), rewinds_to: None }
}
