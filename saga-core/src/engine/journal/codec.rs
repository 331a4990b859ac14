//! Converts journal entries to the store's records, and parses them back.

use bytes::Bytes;
use serde::Deserialize;

use crate::{
    engine::error::Error,
    model::{
        Seq,
        entry::{Change, Entry},
        erased::Erased,
        ids::{GraphId, SagaId},
        json, random,
        rules::Rules,
    },
    store::Record,
};

pub(crate) fn record(seq: Seq, entry: &Entry, state: Option<Bytes>) -> Record {
    Record { state, ..Record::new(seq, random::value(), entry.to_bytes()) }
}

/// Fails if the records are whole and yet cannot be read here, which is not damage.
pub(crate) fn check_available(id: &SagaId, records: &[Record]) -> Result<(), Error> {
    let mut undecrypted = records.iter().filter_map(|record| record.undecrypted.as_deref());
    if records.last().is_some_and(|last| Erased::from_bytes(&last.entry).is_some()) {
        Err(Error::Erased(id.clone()))
    } else if let Some(cause) = undecrypted.find(|cause| cause.lacks_key()) {
        Err(Error::Encryption { id: id.clone(), cause: cause.clone() })
    } else {
        Ok(())
    }
}

/// Tells a later release's entries from damage, because only damage stops a saga for a person.
pub(super) fn parse(id: &SagaId, records: Vec<Record>) -> Result<Vec<(Entry, Record)>, Error> {
    #[derive(Deserialize)]
    struct AnyEntry {
        rules: Option<Rules>,
    }

    check_available(id, &records)?;
    let parse = |record: Record| {
        if let Some(cause) = &record.undecrypted {
            return Err(corrupt(id, format!("entry {}: {cause}", record.seq)));
        }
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
