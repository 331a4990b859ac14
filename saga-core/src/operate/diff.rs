//! Lists the values in which two JSON documents differ, such as a state before and after a step.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use super::format::truncate;
use crate::model::json::Json;

/// A value nested deeper than this is compared whole. Each level parses its text again, so this
/// bounds the work.
const MAX_DEPTH: usize = 6;
/// A longer path or value is truncated.
const MAX_CHARS: usize = 300;

/// The values in which two states or payloads differ, for a person to read.
///
/// Values are the JSON text as it was stored, so large numbers stay exact. A path or a value is
/// cut after 300 characters, and one that is nested more than six deep is not taken apart.
///
/// ```
/// use saga_core::{Json, operate::JsonDiff};
///
/// let before = Json::from_slice(br#"{"cents": 100, "items": ["tea"]}"#)?;
/// let after = Json::from_slice(br#"{"cents": 100, "items": ["tea", "milk"]}"#)?;
/// let diff = JsonDiff::between(Some(&before), &after, 10);
/// assert_eq!(diff.changes[0].path, "items[1]");
/// assert_eq!(diff.changes[0].after.as_deref(), Some(r#""milk""#));
/// # Ok::<(), saga_core::JsonError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JsonDiff {
    /// The changes, in the order of their paths.
    pub changes: Vec<JsonChange>,
    /// Whether there are more than the limit allowed.
    pub more: bool,
}

/// One value of a [`JsonDiff`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JsonChange {
    /// Where it is, such as `items[0].sku`. Empty for the whole document.
    pub path: String,
    /// Its old JSON text, or `None` if it was added.
    pub before: Option<String>,
    /// Its new JSON text, or `None` if it was removed.
    pub after: Option<String>,
}

impl JsonDiff {
    /// The first `limit` changes from `before` to `after`.
    ///
    /// Without `before`, every value is listed as added.
    pub fn between(before: Option<&Json>, after: &Json, limit: usize) -> Self {
        let mut diff = Self { changes: Vec::new(), more: false };
        diff.compare("", before.map(Json::as_str), Some(after.as_str()), MAX_DEPTH, limit);
        diff
    }

    fn compare(
        &mut self,
        path: &str,
        before: Option<&str>,
        after: Option<&str>,
        depth: usize,
        limit: usize,
    ) {
        if before == after {
            return;
        }
        let members_of = |value| if depth > 0 { members(value) } else { None };
        let (old, new) = match (before.map(members_of), after.map(members_of)) {
            // Both are objects or arrays.
            (Some(Some(old)), Some(Some(new))) => (old, new),
            // An object or an array was added, and has something in it.
            (None, Some(Some(new))) if !new.is_empty() => (BTreeMap::new(), new),
            _ => return self.record(path, before, after, limit),
        };
        for member in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let before = old.get(member).copied();
            let after = new.get(member).copied();
            if before != after && !self.more {
                let path = match member {
                    Member::Field(name) => format!("{path}.{name}"),
                    Member::Index(index) => format!("{path}[{index}]"),
                };
                self.compare(&path, before, after, depth - 1, limit);
            }
        }
    }

    fn record(&mut self, path: &str, before: Option<&str>, after: Option<&str>, limit: usize) {
        if self.changes.len() == limit {
            self.more = true;
            return;
        }
        self.changes.push(JsonChange {
            path: truncate(path.strip_prefix('.').unwrap_or(path), MAX_CHARS),
            before: before.map(|text| truncate(text, MAX_CHARS)),
            after: after.map(|text| truncate(text, MAX_CHARS)),
        });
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
