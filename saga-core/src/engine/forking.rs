//! Creating a fork's branches, in the commit of the step that forks.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    driver::Driver, error::Error, journal::Journal, node::Node, seat::Seat, start::first_entry,
};
use crate::{
    model::{entry::Parent, ids::NodeId},
    store::Write,
};

/// A branch that this node runs once it is committed, with no claim in between.
pub(super) struct Seated(Seat, Journal);

impl Driver<'_> {
    /// Adds the branches of the saga's fork number `fork` to `write`. Those for which this node has
    /// no room are left for any node to claim.
    pub fn add_branches(
        &self,
        fork: usize,
        states: &[Bytes],
        me: NodeId,
        write: &mut Write,
    ) -> Result<Vec<Seated>, Error> {
        let (node, saga, mut seated) = (self.node, &self.journal.instance, Vec::new());
        // A pending cancel turns the saga back instead of forking.
        let Some(forked) = saga.forks.get(fork) else { return Ok(seated) };
        let declared = saga.graph.step(&forked.step).and_then(|step| step.fork.as_ref());
        let names = declared.iter().flat_map(|declared| declared.sagas.iter().cycle());
        let root = saga.start.parent.as_ref().map_or(&saga.id, |parent| &parent.root);
        for (index, ((id, name), state)) in
            (0..).zip(saga.branch_ids(forked).zip(names).zip(states))
        {
            let child =
                self.definition.children.get(name).and_then(|id| node.catalog.definition(*id));
            let child = child.ok_or_else(|| Error::Misconfigured(format!("no branch `{name}`")))?;
            let mut start = first_entry(child, saga.start.business_key.clone(), saga.updated_at);
            start.parent =
                Some(Parent { id: saga.id.clone(), root: root.clone(), fork: fork as u32, index });
            start.traceparent.clone_from(&saga.start.traceparent);
            let (mut seat, graphs) = (None, &node.catalog.own_graphs);
            let (journal, append) =
                Journal::begin(id, start, state.clone(), saga.updated_at, graphs, |branch| {
                    seat = Seat::try_take(node, branch);
                    Some(seat.as_ref()?.custody(node, me, branch, 0))
                })?;
            write.appends.push(append);
            seated.extend(seat.map(|seat| Seated(seat, journal)));
        }
        Ok(seated)
    }
}

impl Seated {
    pub fn run(self, node: &Arc<Node>) {
        let (Self(seat, journal), ours) = (self, node.clone());
        node.spawn(async move {
            if let Some(driver) = Driver::new(&ours, seat, Arc::new(journal)) {
                driver.run().await;
            }
        });
    }
}
