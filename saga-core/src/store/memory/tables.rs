//! What the in-memory store holds, and how a write and a query apply to it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::queues::Queues;
use crate::{
    model::{
        Name,
        graph::Graph,
        ids::{GraphId, NodeId, SagaId},
        message::Message,
        time::Timestamp,
    },
    store::{
        Append, CommitOutcome, Condition, Erasure, Identity, Label, Lease, Need, Projection, Query,
        QueuedBranchMessage, Record, Row, ServiceRecord, Write,
    },
};

#[derive(Clone, Default)]
pub(super) struct Tables {
    pub sagas: HashMap<SagaId, Box<Stored>>,
    pub keys: HashMap<(Name, Name), SagaId>,
    pub labels: BTreeMap<Name, BTreeSet<SagaId>>,
    /// The sagas with no owner, by due time.
    pub due: BTreeSet<(Timestamp, SagaId)>,
    /// Those of them that a node has declined, which are not in `due`.
    pub declined: BTreeSet<(Timestamp, SagaId)>,
    pub owned: HashSet<SagaId>,
    pub branch_messages: BTreeMap<i64, QueuedBranchMessage>,
    pub queues: Queues,
    pub services: BTreeMap<Name, ServiceRecord>,
    last_message_id: i64,
    pub messages: Vec<Message>,
    pub leases: BTreeMap<NodeId, Lease>,
    pub reports: BTreeMap<NodeId, Bytes>,
    pub graphs: BTreeMap<GraphId, Graph>,
    pub purged_before: Option<Timestamp>,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub row: Row,
    pub records: Vec<Record>,
}

/// A branch takes no business key.
fn key_of(saga: &Identity) -> Option<(Name, Name)> {
    saga.root.is_none().then(|| (saga.name.clone(), saga.business_key.clone()))
}

impl Tables {
    pub fn commit(&mut self, write: &Write, records: Vec<Record>) -> CommitOutcome {
        if let Some(outcome) = self.obstacle(write) {
            return outcome;
        }
        let is_taken = |it: &Label| it.is_exclusive && self.labelled(&it.term).next().is_some();
        if write.consumed.iter().any(|one| self.branch_messages.get(&one.id) != Some(one))
            || write.labels.iter().any(is_taken)
            || write.places.iter().any(|place| self.queues.is_taken(place))
        {
            return CommitOutcome::Conflict;
        }
        for Label { term, saga_id, .. } in &write.old_labels {
            self.labels.entry(term.clone()).or_default().remove(saga_id);
        }
        for Label { term, saga_id, .. } in write.labels.iter().cloned() {
            self.labels.entry(term).or_default().insert(saga_id);
        }
        write.old_places.iter().for_each(|place| self.queues.remove(place));
        write.places.iter().for_each(|place| self.queues.insert(place));
        write.appends.iter().zip(records).for_each(|(append, record)| self.append(append, record));
        for (saga_id, body) in write.branch_messages.iter().cloned() {
            self.last_message_id += 1;
            let id = self.last_message_id;
            self.branch_messages.insert(id, QueuedBranchMessage::new(id, saga_id, body));
        }
        for message in &write.consumed {
            self.branch_messages.remove(&message.id);
        }
        self.messages.extend_from_slice(&write.messages);
        CommitOutcome::Committed
    }

    /// Why the write cannot be applied, if it cannot.
    fn obstacle(&self, write: &Write) -> Option<CommitOutcome> {
        write.appends.iter().enumerate().find_map(|(index, append)| {
            let stored = |seq: u32| self.sagas.get(&append.saga_id)?.records.get(seq as usize);
            if let Some(taken) = stored(append.record.seq) {
                let is_resent = taken.id == append.record.id;
                return Some(if is_resent {
                    CommitOutcome::Committed
                } else {
                    CommitOutcome::Conflict
                });
            }
            let fits = match (&append.identity, append.record.seq.checked_sub(1)) {
                (Some(new), _) => key_of(new).is_none_or(|key| !self.keys.contains_key(&key)),
                (None, Some(before)) => {
                    let earlier = &write.appends[..index];
                    let own = earlier
                        .iter()
                        .rfind(|other| other.saga_id == append.saga_id)
                        .map(|other| &other.record);
                    own.or_else(|| stored(before)).is_some_and(|record| {
                        (record.seq, Some(record.id)) == (before, append.predecessor)
                    })
                }
                (None, None) => false,
            };
            (!fits).then_some(CommitOutcome::Conflict)
        })
    }

    fn append(&mut self, append: &Append, record: Record) {
        let id = &append.saga_id;
        if let (Some(identity), Some(projection)) = (&append.identity, &append.projection) {
            self.keys.extend(key_of(identity).map(|key| (key, id.clone())));
            let row =
                Row { id: id.clone(), identity: identity.clone(), projection: projection.clone() };
            self.sagas.insert(id.clone(), Box::new(Stored { row, records: Vec::with_capacity(8) }));
        }
        let Some(saga) = self.sagas.get_mut(id) else { return };
        saga.records.push(record);
        let Some(new) = &append.projection else { return };
        let old = std::mem::replace(&mut saga.row.projection, new.clone());
        match (old.owner, old.due_at) {
            (Some(_), _) => self.owned.remove(id),
            (None, due) => due.is_some_and(|due| self.queue(&old).remove(&(due, id.clone()))),
        };
        match (new.owner, new.due_at) {
            (Some(_), _) => self.owned.insert(id.clone()),
            (None, due) => due.is_some_and(|due| self.queue(new).insert((due, id.clone()))),
        };
    }

    pub fn erase(&mut self, erasure: &Erasure) {
        for (id, last) in &erasure.sagas {
            let records = self.sagas.get_mut(id).into_iter().flat_map(|saga| &mut saga.records);
            for record in records.filter(|record| record.seq < *last) {
                *record = Record::new(record.seq, record.id, Bytes::new());
            }
        }
        let erased: HashSet<_> = erasure.sagas.iter().map(|(id, _)| id).collect();
        self.labels.values_mut().for_each(|sagas| sagas.retain(|id| !erased.contains(id)));
        self.branch_messages.retain(|_, message| !erased.contains(&message.saga_id));
        for id in &erasure.abandoned {
            self.queues.remove_saga(id);
            self.messages.retain(|message| message.ordering_key != id.as_str());
        }
    }

    fn queue(&mut self, saga: &Projection) -> &mut BTreeSet<(Timestamp, SagaId)> {
        if saga.needs.is_some() { &mut self.declined } else { &mut self.due }
    }

    pub fn labelled(&self, term: &Name) -> impl Iterator<Item = &SagaId> {
        self.labels.get(term).into_iter().flatten()
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.sagas.values().map(|saga| &saga.row)
    }

    fn meets(&self, row: &Row, condition: &Condition) -> bool {
        let Row { id, identity, projection } = row;
        match condition {
            Condition::Id(wanted) => id == wanted,
            Condition::Root(root) => identity.root.as_ref() == Some(root),
            Condition::BusinessKey(key) => {
                identity.root.is_none() && identity.business_key == **key
            }
            Condition::Name(name) => identity.name == **name,
            Condition::Version(wanted) => {
                self.graphs.get(&projection.graph).is_some_and(|graph| graph.version == *wanted)
            }
            Condition::Status(statuses) => statuses.contains(&projection.status),
            Condition::Step(step) => projection.step.as_deref() == Some(step),
            Condition::CreatedBefore(limit) => identity.created_at < *limit,
            Condition::CreatedFrom(limit) => identity.created_at >= *limit,
            Condition::Flagged => projection.flagged,
            Condition::Label(term) => self.labels.get(term).is_some_and(|sagas| sagas.contains(id)),
            Condition::Stranded(stranded) => {
                let Projection { graph, status, needs, due_at, .. } = projection;
                let is_declined =
                    *needs == Some(Need::Code) && *due_at < Some(stranded.declined_before);
                is_declined
                    || (stranded.graphs.contains(graph) && (status.is_active() || due_at.is_some()))
            }
        }
    }

    pub fn matches(&self, row: &Row, query: &Query) -> bool {
        let is_past = |(at, last): &(Timestamp, SagaId)| {
            let order = (row.identity.created_at, &row.id).cmp(&(*at, last));
            if query.oldest_first { order.is_gt() } else { order.is_lt() }
        };
        query.conditions.iter().all(|condition| self.meets(row, condition))
            && query.after.as_ref().is_none_or(is_past)
    }
}
