//! Reads a damaged journal as far as it goes, so that a person can look at the saga and close it.
//!
//! The entries from the damage to the next `Unreadable` entry are skipped. That entry stops the
//! saga, and those after it are what people have done since. No stored byte changes.

use bytes::Bytes;

use super::loaded::Journal;
use crate::{
    machine::Graphs,
    model::{
        entry::{Change, Custody, Entry},
        failure::{Failure, clip},
        ids::SagaId,
        time::Timestamp,
    },
    store::Record,
};

/// A larger gap is a damaged position, and not missing entries.
const MAX_GAP: usize = 1 << 20;

const DAMAGED: &str = "its journal is damaged";

/// What to do about damage that no `Unreadable` entry follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unmarked {
    Refuse,
    /// Supposes such an entry. Nothing may be appended to the result.
    Show,
}

/// `None` if not even the first entry can be read.
pub(super) fn salvage(
    id: &SagaId,
    records: Vec<Record>,
    graphs: &Graphs,
    unmarked: Unmarked,
) -> Option<Journal> {
    let mut stored =
        records.into_iter().map(|record| (Entry::from_bytes(&record.entry).ok(), record));
    let (first, record) = stored.next()?;
    let mut accepted = vec![(first?, record)];
    let mut journal = Journal::read(id, accepted.clone(), graphs).ok()?;
    while let Some((entry, record)) = stored.next() {
        let damage = match entry.clone().map(|entry| (entry, record.clone())) {
            None if let Some(why) = &record.undecrypted => format!("entry {}: {why}", record.seq),
            None => format!("entry {} cannot be read", record.seq),
            Some(next) => match journal.extend([next.clone()], graphs, |_| {}) {
                Err(damage) => damage,
                Ok(()) => {
                    accepted.push(next);
                    continue;
                }
            },
        };
        let mut rest = std::iter::once((entry, record)).chain(stored.by_ref());
        let (reason, marker) = find_marker(damage, &mut rest, unmarked)?;
        let at = accepted.last()?.0.at;
        let position = marker.seq as usize;
        if !(accepted.len()..accepted.len() + MAX_GAP).contains(&position) {
            return None;
        }
        for seq in accepted.len()..position {
            accepted.push((
                Entry::without_custody(Change::Custody, at),
                Record::new(seq as u32, 0, Bytes::new()),
            ));
        }
        accepted.push((unreadable(reason, at), marker));
        journal = Journal::read(id, accepted.clone(), graphs).ok()?;
    }
    journal.is_salvaged = true;
    Some(journal)
}

/// The record of the next `Unreadable` entry, and a reason that names the steps skipped on the way.
fn find_marker(
    damage: String,
    rest: &mut impl Iterator<Item = (Option<Entry>, Record)>,
    unmarked: Unmarked,
) -> Option<(String, Record)> {
    let mut skipped = Vec::new();
    let mut last = 0;
    let marker = rest.find_map(|(entry, record)| {
        last = record.seq;
        match entry?.change {
            Change::Unreadable { .. } => return Some(record),
            Change::Done { step, .. } => skipped.push(format!("`{step}` returned")),
            Change::Failed { failure, .. } => skipped.push(format!("`{}` failed", failure.step())),
            _ => {}
        }
        None
    });
    let supposed = || Some(Record::new(last.checked_add(1)?, 0, Bytes::new()));
    let marker = marker.or_else(|| supposed().filter(|_| unmarked == Unmarked::Show))?;
    let mut reason = format!("{DAMAGED}: {damage}. Later steps may have run");
    if !skipped.is_empty() {
        reason += &format!(": {}", skipped.join(", "));
    }
    Some((clip(reason), marker))
}

/// Whether a salvaged saga is stopped for its damage, and not for something since.
pub(crate) fn is_damage(why: &Failure) -> bool {
    why.message().starts_with(DAMAGED)
}

/// The entry that stops a saga whose journal cannot be folded.
pub(crate) fn unreadable(reason: String, at: Timestamp) -> Entry {
    let entry = Entry::without_custody(Change::Unreadable { reason }, at);
    Entry { custody: Some(Custody::default()), ..entry }
}
