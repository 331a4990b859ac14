//! What differs between two states. Values stay the text that was stored, so numbers stay exact.

use std::collections::{BTreeMap, BTreeSet};

use saga_core::Json;
use serde_json::value::RawValue;

use crate::format::clip;

/// Below this, a value is shown whole. It bounds how often the same text is parsed.
const MAX_DEPTH: usize = 6;
const MAX_VALUE: usize = 300;

/// One value that differs, as JSON text.
pub struct Change {
    /// Where it is, such as `items[0].sku`.
    pub path: String,
    /// What it was, if it was there.
    pub before: Option<String>,
    /// What it is, if it is there.
    pub after: Option<String>,
}

/// The values in which two states differ.
pub struct Changes {
    /// The first of them.
    pub listed: Vec<Change>,
    /// Whether there are more than were asked for.
    pub more: bool,
    limit: usize,
}

impl Changes {
    /// Without a state before, every value counts as new.
    pub fn between(before: Option<&Json>, after: &Json, limit: usize) -> Self {
        let mut changes = Self { listed: Vec::new(), more: false, limit };
        changes.compare("", before.map(Json::as_str), Some(after.as_str()), MAX_DEPTH);
        changes
    }

    fn compare(&mut self, path: &str, before: Option<&str>, after: Option<&str>, depth: usize) {
        if before == after || self.more {
            return;
        }
        let open = |value| members(Some(value).filter(|_| depth > 0)?);
        let (old, new) = match (before.map(open), after.map(open)) {
            (Some(Some(old)), Some(Some(new))) => (old, new),
            (None, Some(Some(new))) if !new.is_empty() => (BTreeMap::new(), new),
            _ if self.listed.len() == self.limit => return self.more = true,
            _ => {
                let [before, after] = [before, after].map(|side| Some(clip(side?, MAX_VALUE)));
                let path = clip(path.strip_prefix('.').unwrap_or(path), MAX_VALUE);
                return self.listed.push(Change { path, before, after });
            }
        };
        for member in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let (before, after) = (old.get(member).copied(), new.get(member).copied());
            if before != after && !self.more {
                let path = match member {
                    Member::Field(name) => format!("{path}.{name}"),
                    Member::Index(index) => format!("{path}[{index}]"),
                };
                self.compare(&path, before, after, depth - 1);
            }
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Member {
    Field(String),
    Index(usize),
}

/// `None` for a value that is neither an object nor an array.
fn members(json: &str) -> Option<BTreeMap<Member, &str>> {
    Some(if json.starts_with('{') {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        fields.into_iter().map(|(name, value)| (Member::Field(name), value.get())).collect()
    } else {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        items.iter().enumerate().map(|(index, item)| (Member::Index(index), item.get())).collect()
    })
}
