//! Converts journal entries to the store's records, and parses them back.

use bytes::Bytes;
use serde::Deserialize;

use crate::{
    engine::error::Error,
    model::{
        Seq,
        entry::{Change, Entry},
        ids::{GraphId, SagaId},
        json, random,
        rules::Rules,
    },
    store::Record,
};

pub(crate) fn record(seq: Seq, entry: &Entry, state: Option<Bytes>) -> Record {
    Record { seq, id: random::value(), entry: entry.to_bytes(), state, checkpoint: None }
}

/// Tells a later release's entries from damage, because only damage stops a saga for a person.
pub(super) fn parse(id: &SagaId, records: Vec<Record>) -> Result<Vec<(Entry, Record)>, Error> {
    #[derive(Deserialize)]
    struct AnyEntry {
        rules: Option<Rules>,
    }

    let parse = |record: Record| {
        let entry = Entry::from_bytes(&record.entry);
        let rules = match &entry {
            Ok(entry) => entry.rules,
            Err(_) => json::decode::<AnyEntry>(&record.entry).ok().and_then(|entry| entry.rules),
        };
        match entry {
            _ if rules > Some(Rules::CURRENT) => Err(Error::TooNew(id.clone())),
            Ok(entry) => Ok((entry, record)),
            Err(error) => Err(corrupt(id, format!("entry {}: {error}", record.seq))),
        }
    };
    records.into_iter().map(parse).collect()
}

/// The graphs that these entries name.
pub(super) fn graph_ids(stored: &[(Entry, Record)]) -> Vec<GraphId> {
    let named = |(entry, _): &(Entry, Record)| match &entry.change {
        Change::Started(start) => Some(start.graph),
        Change::Migrated { graph } => Some(*graph),
        _ => None,
    };
    stored.iter().filter_map(named).collect()
}

pub(super) fn corrupt(id: &SagaId, reason: String) -> Error {
    Error::Corrupt { id: id.clone(), reason }
}
