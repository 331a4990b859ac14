//! The stored form of an entry. The commonest kind is an array, which takes under half the room.

use bytes::Bytes;

use super::{
    Name,
    entry::{Change, Custody, Entry, Then},
    event::StoredEvent,
    ids::NodeId,
    json::{self, JsonError},
    time::Timestamp,
};

/// A step that is done: when, its name, its event's name, the next step unless it completes, whether
/// there is a state, and then the custody's three fields.
type Short<Text> = (Timestamp, Text, Text, Option<Text>, bool, Option<NodeId>, bool, Option<u32>);

impl Entry {
    pub fn to_bytes(&self) -> Bytes {
        match self.short() {
            Some(short) => json::encode(&short),
            None => json::encode(self),
        }
    }

    pub fn from_bytes(stored: &[u8]) -> Result<Self, JsonError> {
        if !stored.starts_with(b"[") {
            return json::decode(stored);
        }
        let (at, step, event, next, state, owner, starts, delivered): Short<Name> =
            json::decode(stored)?;
        let change = Change::Done {
            step,
            event: Some(StoredEvent::new(&event, None)),
            then: next.map_or(Then::Complete, Then::Next),
            hints: Default::default(),
        };
        let custody = Some(Custody { owner, starts, delivered, lacks: None });
        Ok(Self { at, change, state, custody, rules: None, labels: None })
    }

    /// An entry for a saga that its writer could not read.
    pub fn without_custody(change: Change, at: Timestamp) -> Self {
        Self { at, change, state: false, custody: None, rules: None, labels: None }
    }

    /// Whether `stored` is a `KeyMissing` entry, with nothing else in it.
    pub fn is_key_missing(stored: &[u8]) -> bool {
        const LONGEST: usize = 100;
        let is_exact = |entry: Self| {
            matches!(entry.change, Change::KeyMissing { .. })
                && Self::without_custody(entry.change, entry.at).to_bytes() == stored
        };
        stored.len() <= LONGEST
            && stored.starts_with(b"{")
            && json::decode(stored).is_ok_and(is_exact)
    }

    fn short(&self) -> Option<Short<&str>> {
        let Self { at, change, state, custody: Some(custody), rules: None, labels: None } = self
        else {
            return None;
        };
        let Change::Done { step, event: Some(event), then, hints } = change else { return None };
        let next = match then {
            _ if event.payload().is_some() || !hints.is_empty() => return None,
            Then::Next(next) => Some(next.as_str()),
            Then::Complete => None,
            _ => return None,
        };
        let Custody { owner, starts, delivered, lacks: None } = *custody else { return None };
        Some((*at, step, event.name(), next, *state, owner, starts, delivered))
    }
}
