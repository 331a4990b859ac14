//! `Outcome`: the status, typed state and history that `wait` and `snapshot` return.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use crate::{
    definition::{
        event::SagaEvent,
        saga::Saga,
        state::{self, SagaState},
    },
    engine::{error::Error, journal::Journal, node::Node},
    machine::{history::History, schedule::Waiting},
    model::{failure::Failure, ids::SagaId, status::Status},
};

/// A saga at one moment: where it stands, its state and its history.
pub struct Outcome<S: Saga> {
    node: Arc<Node>,
    journal: Arc<Journal>,
    state: S::State,
    history: OnceLock<History>,
}

impl<S: Saga> Outcome<S> {
    pub(crate) async fn load(node: &Arc<Node>, journal: Arc<Journal>) -> Result<Self, Error> {
        let journal = node.journals.with_history(journal).await?;
        let bytes = node.journals.state(&journal, journal.instance.state).await?;
        let state = state::load::<S::State>(&bytes).map_err(Error::BadState)?;
        Ok(Self { node: node.clone(), journal, state, history: OnceLock::new() })
    }

    /// The saga's id.
    pub fn id(&self) -> &SagaId {
        &self.journal.instance.id
    }

    /// Its business key.
    pub fn business_key(&self) -> &str {
        &self.journal.instance.start.business_key
    }

    /// The version that it runs.
    pub fn version(&self) -> u32 {
        self.journal.instance.graph.version
    }

    /// Its status.
    pub fn status(&self) -> Status {
        self.journal.instance.status()
    }

    /// What it waits for, if anything.
    pub fn waiting(&self) -> Option<Waiting> {
        self.journal.instance.waiting()
    }

    /// Its last committed state.
    pub fn state(&self) -> &S::State {
        &self.state
    }

    /// Its last committed state, by value.
    pub fn into_state(self) -> S::State {
        self.state
    }

    /// Why it needs a person or, if it does not, why it turned back.
    pub fn failure(&self) -> Option<&Failure> {
        self.journal.instance.stop_or_failure()
    }

    /// Everything that has happened to it.
    pub fn history(&self) -> &History {
        self.history.get_or_init(|| self.journal.history(&self.node.journals.graphs()))
    }

    /// The events that its steps returned, oldest first. Those whose variant is gone are left out.
    pub fn events(&self) -> Vec<<S::State as SagaState>::Event> {
        self.history().stored_events().filter_map(SagaEvent::from_stored).collect()
    }
}

impl<S: Saga> fmt::Debug for Outcome<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome")
            .field("id", self.id())
            .field("status", &self.status())
            .field("failure", &self.failure())
            .finish_non_exhaustive()
    }
}
