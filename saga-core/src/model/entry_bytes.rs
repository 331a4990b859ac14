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
