//! A saga's journal in memory: its entries, the instance they leave, and its recent states.

use bytes::Bytes;

use super::{checkpoints::Checkpoints, codec::record, states::States};
use crate::{
    machine::{
        Graphs,
        history::{History, HistoryReader},
        instance::Instance,
        refusal::Refusal,
    },
    model::{
        Name, Seq,
        entry::{Change, Custody, Declined, Entry, Start},
        ids::SagaId,
        json,
        label::Labels,
        rules::Rules,
        status::Status,
        time::Timestamp,
    },
    store::{Append, Identity, Label, Need, Projection, Record, Write},
};

#[derive(Clone)]
pub(crate) struct Journal {
    pub instance: Instance,
    /// The status that the last appended entry moved the saga to, if it moved it.
    pub entered_status: Option<Status>,
    /// All of them, or those from a checkpoint on.
    entries: Vec<Entry>,
    checkpoints: Checkpoints,
    /// The id of the newest record.
    head_id: i64,
    pub states: States,
    /// Whether damaged entries were skipped to read it.
    pub is_salvaged: bool,
}

/// Names one record of one history. Another history may have another record at the same position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Head {
    pub seq: Seq,
    id: i64,
}

impl Head {
    pub fn of(record: &Record) -> Self {
        Self { seq: record.seq, id: record.id }
    }
}

/// A change that has not been committed, with the state that goes beside it.
#[derive(Clone)]
pub(crate) struct Draft {
    pub change: Change,
    pub state: Option<Bytes>,
    pub labels: Labels,
}

impl From<Change> for Draft {
    fn from(change: Change) -> Self {
        Self { change, state: None, labels: Labels::default() }
    }
}

/// A new saga's state, and the terms of its indexed values.
#[derive(Clone)]
pub(crate) struct FirstState {
    pub state: Bytes,
    pub indexed: Option<Vec<Name>>,
}

impl Journal {
    /// A new saga. What creates it is added to `write`.
    pub fn begin(
        id: SagaId,
        start: Start,
        FirstState { state, indexed }: FirstState,
        write: &mut Write,
        at: Timestamp,
        graphs: &Graphs,
        custody: impl FnOnce(&Instance) -> Option<Custody>,
    ) -> Result<Self, Refusal> {
        let root = start.parent.as_ref().map(|parent| parent.root.clone());
        let business_key =
            if root.is_some() { id.as_str().into() } else { start.business_key.clone() };
        let change = Change::Started(Box::new(start));
        let mut journal = Self::of(Instance::begin(id, &change, at, Rules::CURRENT, graphs)?);
        let mut labels = Labels { indexed, ..Labels::default() };
        journal.relabel(&mut labels, write);
        let mut append = journal.finish(
            Draft { change, state: Some(state), labels },
            Some(Rules::CURRENT),
            None,
            custody,
        )?;
        let name = journal.instance.graph.name.as_str().into();
        append.identity = Some(Identity { name, business_key, root, created_at: at });
        write.business_key = Some(journal.instance.start.business_key.clone());
        write.appends.push(append);
        write.places.extend(journal.instance.places());
        Ok(journal)
    }

    /// Applies `labels`, and leaves in them and adds to `write` only what changes.
    fn relabel(&mut self, labels: &mut Labels, write: &mut Write) {
        let saga = &mut self.instance;
        labels.indexed.take_if(|terms| *terms == saga.indexed);
        if *labels == Labels::default() {
            return;
        }
        let label = |is_exclusive| {
            let saga_id = &saga.id;
            move |term: &Name| Label { term: term.clone(), saga_id: saga_id.clone(), is_exclusive }
        };
        if let Some(terms) = &labels.indexed {
            let added = terms.iter().filter(|term| saga.indexed.binary_search(term).is_err());
            let removed = saga.indexed.iter().filter(|term| terms.binary_search(term).is_err());
            write.labels.extend(added.map(label(false)));
            write.old_labels.extend(removed.map(label(false)));
        }
        let claimed = labels.correlated.iter().filter(|term| saga.correlated_token(term).is_none());
        write.labels.extend(claimed.map(label(true)));
        saga.apply_labels(labels);
    }

    fn of(instance: Instance) -> Self {
        let entries = Vec::with_capacity(8);
        let states = States::new();
        Self {
            instance,
            entered_status: None,
            entries,
            checkpoints: Checkpoints::default(),
            head_id: 0,
            states,
            is_salvaged: false,
        }
    }

    /// Applies a change and returns the write that commits it.
    ///
    /// If the write is not committed, or this fails, the journal must be dropped and read again.
    pub fn append(
        &mut self,
        mut draft: Draft,
        now: Timestamp,
        graphs: &Graphs,
        custody: impl FnOnce(&Instance) -> Option<Custody>,
    ) -> Result<Write, Refusal> {
        let before = self.projection();
        let old_places = self.instance.places();
        let at = now.max(self.instance.updated_at);
        let new_rules = self.instance.adopt_rules(Rules::CURRENT);
        let mut write = Write::default();
        self.relabel(&mut draft.labels, &mut write);
        self.instance.apply(&draft.change, at, draft.state.is_some(), graphs)?;
        let append = self.finish(draft, new_rules, Some(before), custody)?;
        write.move_places(old_places, self.instance.places());
        let outgoing = self.instance.outgoing.drain(..);
        let branch_messages = outgoing.map(|(to, message)| (to, json::encode(&message))).collect();
        let business_key = Some(self.instance.start.business_key.clone());
        Ok(Write { business_key, appends: vec![append], branch_messages, ..write })
    }

    fn finish(
        &mut self,
        draft: Draft,
        rules: Option<Rules>,
        before: Option<Projection>,
        custody: impl FnOnce(&Instance) -> Option<Custody>,
    ) -> Result<Append, Refusal> {
        let Draft { change, state, labels } = draft;
        let labels = (labels != Labels::default()).then(|| Box::new(labels));
        let custody = custody(&self.instance);
        self.instance.apply_custody(custody.as_ref())?;
        let has_owner = custody.as_ref().is_some_and(|custody| custody.owner.is_some());
        let entry = Entry {
            at: self.instance.updated_at,
            change,
            state: state.is_some(),
            custody,
            rules,
            labels,
        };
        let seq = self.instance.head;
        let predecessor = (seq > 0).then_some(self.head_id);
        let mut record = record(seq, &entry, state.map(|state| self.states.write(seq, state)));
        record.checkpoint = self.checkpoints.make(&self.instance, &record);
        self.push(entry, &record);
        let after = self.projection();
        let status_changed = before.as_ref().is_none_or(|was| was.status != after.status);
        self.entered_status = status_changed.then_some(after.status);
        // From step to step under one owner, only these two fields change, and are not worth a write.
        let unchanged = has_owner
            && before.is_some_and(|before| {
                after
                    == Projection {
                        step: after.step.clone(),
                        updated_at: after.updated_at,
                        ..before
                    }
            });
        let saga_id = self.instance.id.clone();
        Ok(Append {
            saga_id,
            record,
            predecessor,
            identity: None,
            projection: (!unchanged).then_some(after),
        })
    }

    /// Folds a stored journal. The error says what is wrong with it.
    pub fn read(
        id: &SagaId,
        stored: Vec<(Entry, Record)>,
        graphs: &Graphs,
    ) -> Result<Self, String> {
        let mut stored = stored.into_iter();
        let (first, record) =
            stored.next().filter(|(_, record)| record.seq == 0).ok_or("entry 0 is missing")?;
        let instance = Instance::replay(id, [&first], graphs, |_, _| {});
        let mut journal = Self::of(instance.map_err(|error| format!("entry 0: {error}"))?);
        journal.push(first, &record);
        journal.extend(stored, graphs, |_| {})?;
        Ok(journal)
    }

    /// Goes on from an `instance` that the checkpoint of the first of the `stored` entries held.
    pub fn resume(
        instance: Instance,
        stored: Vec<(Entry, Record)>,
        graphs: &Graphs,
    ) -> Result<Self, String> {
        let mut journal = Self::of(instance);
        let mut stored = stored.into_iter();
        if let Some((entry, record)) = stored.next() {
            journal.push(entry, &record);
        }
        journal.extend(stored, graphs, |_| {})?;
        Ok(journal)
    }

    pub fn extend(
        &mut self,
        stored: impl IntoIterator<Item = (Entry, Record)>,
        graphs: &Graphs,
        mut observe: impl FnMut(&Instance),
    ) -> Result<(), String> {
        for (entry, record) in stored {
            let seq = self.instance.head + 1;
            if record.seq != seq {
                return Err(format!("entry {seq} is missing"));
            }
            self.instance
                .replay_one(&entry, graphs)
                .map_err(|error| format!("entry {seq}: {error}"))?;
            self.push(entry, &record);
            observe(&self.instance);
        }
        Ok(())
    }

    fn push(&mut self, entry: Entry, record: &Record) {
        self.entries.push(entry);
        self.head_id = record.id;
        self.checkpoints.count(record);
        record.state.as_ref().inspect(|stored| self.states.keep(record.seq, stored));
    }

    /// Whether `record` is this journal's newest, and not that of a later saga with the same id.
    pub fn ends_with(&self, record: &Record) -> bool {
        Head::of(record) == self.head()
    }

    pub fn head(&self) -> Head {
        Head { seq: self.instance.head, id: self.head_id }
    }

    /// About how large the saga's state is. `None` if that has yet to be read.
    pub fn state_size(&self) -> Option<usize> {
        self.states.size(self.instance.state)
    }

    /// Whether it has every entry, as [`replay`](Self::replay) and its history need.
    pub fn is_whole(&self) -> bool {
        self.entries.len() > self.instance.head as usize
    }

    pub fn last_entry(&self) -> Option<&Entry> {
        self.entries.last()
    }

    /// Shows `observe` the saga after each entry. This cannot fail, as they were folded before.
    pub fn replay(&self, graphs: &Graphs, mut observe: impl FnMut(&Entry, &Instance)) {
        debug_assert!(self.is_whole());
        drop(Instance::replay(&self.instance.id, &self.entries, graphs, &mut observe));
    }

    pub fn history(&self, graphs: &Graphs) -> History {
        let mut reader = HistoryReader::default();
        self.replay(graphs, |entry, after| reader.read(entry, after));
        reader.history
    }

    pub fn projection(&self) -> Projection {
        let saga = &self.instance;
        let needs = saga.declined.as_ref().filter(|_| saga.due().is_some()).map(|why| match why {
            Declined::Unreadable(_) | Declined::NoKey => Need::Code,
            Declined::NoListener => Need::Listener,
        });
        let is_owed_work = saga.notices.queued.is_some()
            || (saga.status().is_finished() && saga.has_branch_undoing_alone());
        Projection {
            graph: saga.graph_id,
            status: saga.status(),
            step: saga.step_name().cloned(),
            waiting: saga.waiting().is_some(),
            owner: saga.owner,
            needs,
            due_at: match saga.owner {
                Some(_) => Some(saga.created_at),
                None if needs.is_some() => Some(saga.updated_at),
                // A due time keeps a finished saga among those that may still need their code.
                None => saga.due().or(is_owed_work.then_some(Timestamp::MAX)),
            },
            flagged: saga.is_flagged(),
            settled: saga.owner.is_none() && saga.is_settled(),
            checkpoint: self.checkpoints.last,
            updated_at: saga.updated_at,
        }
    }
}
