//! Learns the secrets of a saga's tree, and hides them in what operators see.
//!
//! A value passes freely between a saga and its branches, so all of them are read.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{inspector::Inspector, pages::Pages, report::Report};
use crate::{
    engine::{error::Error, journal::check_available, node::Node},
    machine::{Graphs, happening::Happening},
    model::{
        Seq,
        entry::Entry,
        flow::FlowEvent,
        ids::SagaId,
        json::Json,
        patch::Patch,
        revision,
        secrets::{HIDDEN, Redaction, SecretNames, SecretValues},
        time::Timestamp,
    },
    store::{ReadFrom, StoreError, filter::Filter},
};

const SAGAS_AT_ONCE: usize = 256;
/// For each saga. A state may have 4 MiB.
pub(super) const STATES_AT_ONCE: usize = 8;

pub(crate) enum Secrets {
    Hidden,
    /// For the test kit, which reads every branch's report and would otherwise read the tree for each.
    #[cfg(feature = "testing")]
    Shown,
}

impl Inspector {
    pub(super) async fn secret_names(&self, graphs: &Graphs) -> Result<SecretNames, Error> {
        let damaged = || StoreError::new("the row `secrets` of the table `services` is damaged");
        let stored = self.node.stored_secret_names().await?;
        let mut names = stored.ok_or_else(|| Error::Unavailable(damaged()))?;
        names.add(&SecretNames::known(graphs.values().map(Arc::as_ref)));
        Ok(names)
    }

    /// Call it after reading what is to be shown, so that it knows every value in that.
    pub(super) async fn redaction(&self, names: &SecretNames, root: &SagaId) -> Redaction {
        if names.is_empty() {
            return Redaction::Nothing;
        }
        match self.node.with_store_timeout(values_of_tree(&self.node, names, root)).await {
            Ok(values) => Redaction::new(names.clone(), values),
            Err(error) => {
                tracing::warn!(saga.id = %root, %error, "a saga's secrets could not be read, so all its data is hidden");
                Redaction::Everything
            }
        }
    }

    /// Hides the fields that any release has marked as secret in the events of a choreographed flow,
    /// and the values of those fields.
    pub async fn hide_secrets(&self, events: &mut [FlowEvent]) -> Result<(), Error> {
        let names = self.secret_names(&*self.fresh_graphs().await?).await?;
        let mut values = SecretValues::default();
        let payloads = events.iter().filter_map(|record| record.event.payload());
        payloads.for_each(|payload| values.add_json(payload, &names));
        let redaction = Redaction::new(names, values);
        events.iter_mut().for_each(|record| redaction.event(&mut record.event));
        Ok(())
    }
}

async fn values_of_tree(
    node: &Node,
    names: &SecretNames,
    root: &SagaId,
) -> Result<SecretValues, Error> {
    let mut values = values_of_saga(node, names, root.clone()).await?;
    let branches =
        Filter { created_before: Some(Timestamp::MAX), ..Filter::default().root(root.clone()) };
    let mut pages = Pages::new(node, branches);
    while let Some(page) = pages.next().await? {
        let reads = Vec::from_iter(page.into_iter().map(|row| values_of_saga(node, names, row.id)));
        let mut reads = stream::iter(reads).buffer_unordered(SAGAS_AT_ONCE);
        while let Some(found) = reads.try_next().await? {
            values.merge(found);
        }
    }
    Ok(values)
}

/// Every state counts, since a step may have copied a secret and then cleared its field.
async fn values_of_saga(
    node: &Node,
    names: &SecretNames,
    id: SagaId,
) -> Result<SecretValues, Error> {
    let mut values = SecretValues::default();
    let (mut has_readable, mut has_damaged) = (false, false);
    let mut add_state = |values: &mut SecretValues, state: &[u8]| match revision::json_of(state) {
        Some(json) => {
            values.add_json(&json, names);
            has_readable = true;
        }
        None => has_damaged = true,
    };
    let (mut whole_states, mut to_read) = (HashMap::<Seq, Bytes>::new(), Vec::new());
    let records = node.journals.records(&id, ReadFrom::Position(0)).await?;
    check_available(&id, &records)?;
    for record in records {
        let entry = Entry::from_bytes(&record.entry).ok();
        entry.iter().for_each(|entry| values.add_change(&entry.change, names));
        let state = record.state.and_then(|stored| match Patch::parse(&stored) {
            Some(patch) => patch.apply(whole_states.get(&patch.base)?),
            None => Some(whole_states.entry(record.seq).or_insert(stored).clone()),
        });
        match state {
            Some(state) => add_state(&mut values, &state),
            None if entry.is_none_or(|entry| entry.state) => to_read.push(record.seq),
            None => {}
        }
    }
    let reads =
        Vec::from_iter(to_read.into_iter().map(|seq| node.journals.stored_state(id.clone(), seq)));
    let mut reads = stream::iter(reads).buffer_unordered(STATES_AT_ONCE);
    while let Some(state) = reads.try_next().await? {
        add_state(&mut values, &state);
    }
    if has_damaged {
        values.add_damage(has_readable);
    }
    Ok(values)
}

impl Report {
    /// `is_marked` says that some version of the saga's state has a secret field.
    pub(super) fn hide(&mut self, secrets: &Redaction, is_marked: bool) {
        self.state.iter_mut().for_each(|state| secrets.json(state));
        secrets.details(&mut self.hints);
        [&mut self.failure, &mut self.pending_cancel, &mut self.stopped]
            .into_iter()
            .flatten()
            .for_each(|why| secrets.failure(why));
        let texts = [&mut self.listener_error, &mut self.mismatch, &mut self.stranded];
        texts.into_iter().flatten().chain(&mut self.unanswered).for_each(|it| secrets.text(it));
        let hides_signals = is_marked || secrets.has_secret_field();
        for entry in &mut self.history.entries {
            hide_happening(&mut entry.what, secrets, hides_signals, &mut self.unanswered);
        }
    }
}

/// It names every variant, so that a new one cannot be forgotten.
fn hide_happening(
    what: &mut Happening,
    secrets: &Redaction,
    hides_signals: bool,
    unanswered: &mut [String],
) {
    let mut hide_payload = |payload: &mut Json, delivery: &mut String, is_whole| {
        let digest = payload.digest();
        if is_whole {
            *payload = Redaction::hidden()
        } else {
            secrets.json(payload)
        }
        // A delivery's id is the payload's digest by default, from which a short secret could be guessed.
        if delivery.contains(&digest) && payload.digest() != digest {
            unanswered
                .iter_mut()
                .chain([&mut *delivery])
                .for_each(|it| *it = it.replace(&digest, HIDDEN));
        }
        secrets.text(delivery);
    };
    match what {
        Happening::Processed { event }
        | Happening::Reverted { event }
        | Happening::Paused { event, .. }
        | Happening::Confirmed { event, .. } => event.iter_mut().for_each(|it| secrets.event(it)),
        Happening::Failed { failure, .. } => secrets.failure(failure),
        Happening::Branches { failures, .. } => {
            failures.iter_mut().for_each(|it| secrets.failure(it))
        }
        // Any part of a signal may become a secret field, whatever it is called there.
        Happening::SignalSent { delivery, payload, .. } => {
            hide_payload(payload, delivery, hides_signals)
        }
        Happening::Callback { delivery, payload, .. } => hide_payload(payload, delivery, false),
        Happening::SignalAnswered { rejected, .. } => {
            rejected.iter_mut().for_each(|it| secrets.text(it))
        }
        Happening::Stopped { reason }
        | Happening::Declined { reason }
        | Happening::CallbackRejected { reason }
        | Happening::ListenerFailed { error: reason, .. }
        | Happening::Operated { reason, .. } => secrets.text(reason),
        Happening::Started
        | Happening::KeyExpired
        | Happening::LockAwaited
        | Happening::LockTaken
        | Happening::Recovered
        | Happening::DeadlinePassed
        | Happening::UndoRequested
        | Happening::Migrated { .. } => {}
    }
}
