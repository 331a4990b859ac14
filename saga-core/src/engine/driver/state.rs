//! What a driver holds while it runs a saga.

use std::{any::Any, sync::Arc, time::Duration};

use tokio::task::JoinHandle;

use super::{listener_task::ListenerTask, lost_commits::CommittedWrites};
use crate::{
    definition::attempt::Outcome,
    engine::{
        admission::{Quarantine, RunPermit},
        catalog::Definition,
        error::Error,
        journal::Journal,
        node::Node,
    },
    model::{Seq, ids::NodeId},
};

/// How long a saga is put off when the store rejects its entry.
pub(super) const POSTPONEMENT: Duration = Duration::from_secs(1);

/// This node no longer has the saga.
pub(crate) struct Lost;

impl From<Error> for Lost {
    fn from(error: Error) -> Self {
        if let Error::Corrupt { .. } = error {
            tracing::error!(%error, "a running saga was dropped");
        }
        Self
    }
}

pub(crate) struct Driver<'a> {
    pub(super) node: &'a Arc<Node>,
    pub(super) definition: &'a Definition,
    pub(super) permit: RunPermit,
    pub(super) journal: Arc<Journal>,
    pub committed: CommittedWrites,
    /// Whether the store has lost entries that could not be stored again.
    pub(super) was_cut_back: bool,
    /// The state of this entry, already deserialized.
    pub typed_state: Option<(Seq, Box<dyn Any + Send>)>,
    /// From this entry on, states and events are this build's own, and need no check.
    pub first_own_entry: Seq,
    /// Held until the next attempt has a result.
    pub quarantine: Option<Quarantine>,
    /// The thread of a blocking attempt that timed out, and has not returned.
    pub(super) overrun_thread: Option<JoinHandle<Outcome>>,
    pub(super) listener: Option<ListenerTask>,
}

impl<'a> Driver<'a> {
    /// `None` if this node does not run the saga's version.
    pub fn new(node: &'a Arc<Node>, permit: RunPermit, journal: Arc<Journal>) -> Option<Self> {
        let definition =
            node.catalog.definition(journal.instance.graph_id).filter(|known| known.runs)?;
        Some(Self {
            node,
            definition,
            permit,
            first_own_entry: journal.instance.head + 1,
            journal,
            committed: CommittedWrites::default(),
            was_cut_back: false,
            typed_state: None,
            quarantine: None,
            overrun_thread: None,
            listener: None,
        })
    }

    /// Fails if the saga has changed hands or versions since `owner` had it.
    pub(super) fn check_kept(&self, owner: Option<NodeId>) -> Result<(), Lost> {
        let saga = &self.journal.instance;
        if saga.owner == owner && saga.graph_id == self.definition.id { Ok(()) } else { Err(Lost) }
    }

    /// Hands the listener the notices that have been committed, starting its task if need be.
    pub(super) fn feed_listener(&mut self) {
        let saga = &self.journal.instance;
        let (Some(listener), Some(owner)) = (&self.definition.listener, saga.owner) else {
            return;
        };
        if self.listener.is_none() && saga.may_notify() && !saga.notices.all_delivered() {
            self.listener =
                Some(ListenerTask::spawn(self.node.clone(), listener.clone(), saga, owner));
        }
        if let Some(task) = &mut self.listener {
            task.feed(&self.journal, owner, self.first_own_entry);
        }
    }
}
