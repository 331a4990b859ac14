//! Creating a fork's branches, in the commit of the step that forks.

use std::sync::Arc;

use bytes::Bytes;

use super::state::Driver;
use crate::{
    engine::{
        admission::RunPermit,
        error::Error,
        journal::{FirstState, Journal},
        node::Node,
    },
    model::{entry::Parent, graph::Wait, ids::NodeId, json::JsonError},
    store::Write,
};

/// A branch that this node runs as soon as it is committed, with no claim in between.
pub(super) struct AdmittedBranch(RunPermit, Journal);

impl Driver<'_> {
    /// The states that the current step forks, each with the terms of its indexed values.
    pub(super) fn first_states(&self, states: &[Bytes]) -> Result<Vec<FirstState>, JsonError> {
        let saga = &self.journal.instance;
        let fork = saga.visit().and_then(|visit| saga.graph.step(&visit.step)?.fork.as_ref());
        let first = |(name, state): (&String, &Bytes)| {
            let child =
                self.definition.children.get(name).and_then(|id| self.node.catalog.definition(*id));
            let indexed = child.map_or(Ok(None), |child| child.state.index(state, None))?;
            Ok(FirstState { state: state.clone(), indexed })
        };
        fork.iter().flat_map(|fork| &fork.sagas).cycle().zip(states).map(first).collect()
    }

    /// Adds the branches of the saga's fork number `fork` to `write`. Those for which this node has
    /// no room are left for any node to claim.
    pub(super) fn add_branches(
        &self,
        fork: usize,
        states: &[FirstState],
        me: NodeId,
        write: &mut Write,
    ) -> Result<Vec<AdmittedBranch>, Error> {
        let node = self.node;
        let saga = &self.journal.instance;
        let mut admitted = Vec::new();
        // There is no such fork if a pending cancel turned the saga back instead.
        let Some(forked) = saga.forks.get(fork) else { return Ok(admitted) };
        let declared = saga.graph.step(&forked.step).and_then(|step| step.fork.as_ref());
        let names = declared.iter().flat_map(|declared| declared.sagas.iter().cycle());
        let root = saga.start.parent.as_ref().map_or(&saga.id, |parent| &parent.root);
        let branches = saga.branch_ids(forked).zip(names).zip(states);
        for (index, ((id, name), state)) in (0..).zip(branches) {
            let child =
                self.definition.children.get(name).and_then(|id| node.catalog.definition(*id));
            let child = child.ok_or_else(|| Error::Misconfigured(format!("no branch `{name}`")))?;
            let mut start = child.start(saga.start.business_key.clone(), saga.updated_at);
            start.parent = Some(Parent {
                id: saga.id.clone(),
                root: root.clone(),
                fork: fork as u32,
                index,
                past_pivot: saga.past_pivot && forked.wait == Wait::All,
            });
            start.seed = saga.start.seed.of_branch(&id);
            start.traceparent.clone_from(&saga.start.traceparent);
            let graphs = &node.catalog.graphs;
            let mut permit = None;
            let journal = Journal::begin(
                id,
                start,
                state.clone(),
                write,
                saga.updated_at,
                graphs,
                |branch| {
                    permit = node
                        .admission
                        .running_bytes
                        .try_reserve(state.state.len())
                        .and_then(|memory| node.try_admit(branch, memory));
                    Some(node.custody(me, permit.as_mut()?, branch, 0))
                },
            )?;
            admitted.extend(permit.map(|permit| AdmittedBranch(permit, journal)));
        }
        Ok(admitted)
    }
}

impl AdmittedBranch {
    /// Lets other sagas run while the fork is not stored.
    pub fn release_slot(&mut self) {
        self.0.slot = None;
        self.0.service = None;
    }

    pub fn spawn(self, node: &Arc<Node>) {
        let Self(mut permit, journal) = self;
        let task_node = node.clone();
        node.tasks.spawn(async move {
            if permit.slot.is_none() {
                let slots = &task_node.admission.room(&journal.instance.graph.name).slots;
                permit.slot = task_node.tasks.draining.unless_set(slots.take()).await;
            }
            if let Some(mut driver) = Driver::new(&task_node, permit, Arc::new(journal)) {
                driver.first_own_entry = 0;
                driver.run().await;
            }
        });
    }
}
