//! Finds the stored data that a type would drop, or cannot read.
//!
//! Serde does not say what it skips inside `flatten`, tagged enums or custom code. So this loads the
//! JSON, writes it again, and compares. A value that has not come back may only have moved, as under
//! an `alias`. It is lost if changing it changes nothing in what is written.

mod compare;

use std::collections::BTreeSet;

use serde_json::value::RawValue;

use self::compare::{Field, Missing, missing};
use super::{
    failure::Printable,
    json::{JsonError, Shape},
};

/// How much of what is stored a reader must take in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// What it knows. This is enough to look at a value.
    Partial,
    /// All the data. A null is not data.
    Whole,
    /// The keys of nulls too, since a sample's null stands for real values.
    EveryKey,
}

/// Loads JSON as some type, and serializes that again.
pub(crate) type Rewrite<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<u8>, JsonError>;

/// How many fields an error names.
const MAX_NAMED: usize = 8;
/// How many bytes one check may load again, which takes a few seconds.
const MAX_PROBED_BYTES: usize = 256 << 20;
/// How many keys of one object are tried in the search for the one that does not load.
const MAX_TRIED_KEYS: usize = 256;
/// A value that next to no type takes.
const JUNK: &str = r#"[[{"":0.5}]]"#;

/// Fails if `written`, which is what `rewrite` makes of `stored`, lacks any of its data. The paths
/// in `removed` may go.
pub(crate) fn check(
    stored: &[u8],
    written: &[u8],
    rewrite: Rewrite<'_>,
    removed: &[&str],
    reading: Reading,
) -> Result<(), JsonError> {
    if stored == written {
        return Ok(());
    }
    let probe = Probe { stored: parse(stored)?, written: parse(written)?, rewrite };
    let mut settled: Vec<Vec<&str>> = Vec::new();
    let mut lost = BTreeSet::new();
    let mut probes_left = MAX_PROBED_BYTES / stored.len();
    for value in &missing(probe.stored, probe.written, reading == Reading::EveryKey) {
        let keys: Vec<_> = value.path.iter().map(|field| field.key.as_str()).collect();
        if removed.iter().any(|pattern| covers(pattern, &keys))
            || settled.iter().any(|ignored| keys.starts_with(ignored))
        {
            continue;
        }
        probes_left = probes_left.checked_sub(1).ok_or_else(|| {
            JsonError("too much has moved to tell what is kept: convert it in a revision".into())
        })?;
        if !value.is_lost && probe.has_effect(value.text, &altered(value.text.get())) {
            continue;
        }
        let (names, is_loss) = probe.name(value);
        settled.push(keys[..names.len()].to_vec());
        lost.extend(is_loss.then(|| format!("`{}`", Printable(&names.join(".")))));
        if lost.len() == MAX_NAMED {
            break;
        }
    }
    if lost.is_empty() {
        return Ok(());
    }
    Err(JsonError(format!("this code would drop {}", Vec::from_iter(lost).join(", "))))
}

/// Adds the field at which `stored` fails to load to its `error`. It never names a key of a map,
/// which is data.
pub(crate) fn locate(stored: &[u8], error: JsonError, rewrite: Rewrite<'_>) -> JsonError {
    if error.0.starts_with("missing field") {
        return error;
    }
    // The error changes if a struct's field gets another key, and does not if a map's entry does.
    let is_cause = |(key, value): &(String, &RawValue)| {
        let before = &stored[..offset(stored, value)];
        let key_end = before.iter().rposition(|byte| *byte == b'"');
        let Some(key_end) = key_end.filter(|_| is_identifier(key)) else { return false };
        let mut renamed = stored.to_vec();
        renamed[key_end - 1] = b'~';
        rewrite(&renamed).err().as_ref() != Some(&error)
    };
    let mut path = Vec::new();
    let mut within = parse(stored).ok();
    while let Some(Shape::Object(fields)) = within.take().map(Shape::of) {
        // From the last, since loading never reaches the fields after the cause.
        let mut fields = Vec::from_iter(fields);
        fields.sort_by_key(|(_, value)| std::cmp::Reverse(offset(stored, value)));
        if let Some((key, value)) = fields.into_iter().take(MAX_TRIED_KEYS).find(is_cause) {
            path.push(key);
            within = Some(value);
        }
    }
    if path.is_empty() { error } else { JsonError(format!("in `{}`: {error}", path.join("."))) }
}

/// Tries the type on altered copies of the stored JSON.
struct Probe<'a> {
    stored: &'a RawValue,
    written: &'a RawValue,
    rewrite: Rewrite<'a>,
}

impl Probe<'_> {
    fn rewrite_with(&self, value: &RawValue, other: &str) -> Result<Vec<u8>, JsonError> {
        let stored = self.stored.get().as_bytes();
        let (before, rest) = stored.split_at(offset(stored, value));
        (self.rewrite)(&[before, other.as_bytes(), &rest[value.get().len()..]].concat())
    }

    /// Whether it matters that `value` is replaced by `other`.
    fn has_effect(&self, value: &RawValue, other: &str) -> bool {
        let Some(changed) = self.changed_paths(self.rewrite_with(value, other)) else {
            return true;
        };
        // A default such as the time or a random id is another at each load.
        let unsteady = || self.changed_paths((self.rewrite)(self.stored.get().as_bytes()));
        !changed.is_empty() && !changed.is_subset(&unsteady().unwrap_or_default())
    }

    fn changed_paths(&self, other: Result<Vec<u8>, JsonError>) -> Option<BTreeSet<Vec<String>>> {
        let other = other.ok()?;
        let other = parse(&other).ok()?;
        let both_ways = [missing(self.written, other, false), missing(other, self.written, false)];
        Some(both_ways.iter().flatten().map(Missing::keys).collect())
    }

    /// The path of a value that has no effect, up to the first key that the type ignores, with `*`
    /// for each key of a map. Also whether that is a loss: a field that the type writes but never
    /// reads is not.
    fn name<'a>(&self, value: &'a Missing<'_>) -> (Vec<&'a str>, bool) {
        let mut names = Vec::new();
        for field in &value.path {
            if self.is_declared(field) {
                names.push(field.key.as_str());
            } else if self.has_effect(field.value, JUNK) {
                names.push(if names.is_empty() { &field.key } else { "*" });
            } else {
                names.push(&field.key);
                return (names, !field.is_written);
            }
        }
        (names, true)
    }

    /// Serde refuses a field of a struct that is given twice, and no other key.
    fn is_declared(&self, Field { key, value, .. }: &Field<'_>) -> bool {
        let twice = format!("{value},{}:{value}", serde_json::Value::from(key.as_str()));
        self.rewrite_with(value, &twice).is_err()
    }
}

fn parse(text: &[u8]) -> Result<&RawValue, JsonError> {
    Ok(serde_json::from_slice(text)?)
}

/// Where `part`, which was borrowed from `whole`, begins in it.
fn offset(whole: &[u8], part: &RawValue) -> usize {
    part.get().as_ptr().addr() - whole.as_ptr().addr()
}

fn is_identifier(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Another value, of the same kind if possible.
fn altered(text: &str) -> String {
    match text {
        "true" => "false".to_owned(),
        "false" => "true".to_owned(),
        "1" => "2".to_owned(),
        _ if text.starts_with('"') => format!("\"1x{}", &text[1..]),
        _ if text.starts_with(['[', '{', 'n']) => JUNK.to_owned(),
        _ => "1".to_owned(),
    }
}

/// Whether a pattern such as `lines.*.note` names this path, or something that holds it.
fn covers(pattern: &str, keys: &[&str]) -> bool {
    let Some((key, inner)) = keys.split_first() else { return false };
    match pattern.strip_prefix(key).or_else(|| pattern.strip_prefix('*')) {
        Some("") => true,
        rest => rest.and_then(|rest| rest.strip_prefix('.')).is_some_and(|it| covers(it, inner)),
    }
}
