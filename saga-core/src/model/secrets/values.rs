//! Gathers the values that stand under secret names.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::SecretNames;
use crate::model::{
    entry::Change,
    failure::Details,
    json::{Json, MAX_DEPTH, Shape},
};

/// A shorter value is hidden only under its name, since it would be found in almost any text.
pub(super) const MIN_CHARS: usize = 3;
/// A longer value is known by its first bytes, which bounds the cost of looking for it.
pub(super) const PREFIX_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct SecretValues {
    /// How each value begins, in ASCII lower case, and how many bytes it has.
    pub(super) lengths: BTreeMap<String, usize>,
    /// Whether any secret name was met, whatever stood under it.
    pub(super) has_secret_field: bool,
    /// Whether a state could not be read, so that values may be missing.
    pub(super) is_incomplete: bool,
}

impl SecretValues {
    pub fn merge(&mut self, other: Self) {
        other.lengths.into_iter().for_each(|(prefix, length)| self.add_prefix(prefix, length));
        self.has_secret_field |= other.has_secret_field;
        self.is_incomplete |= other.is_incomplete;
    }

    pub fn add_json(&mut self, json: &Json, names: &SecretNames) {
        self.add(json.raw(), Some(names), MAX_DEPTH);
    }

    /// Notes a state that cannot be read. Unless the saga has another, nothing says which fields it has.
    pub fn add_damage(&mut self, has_readable_state: bool) {
        self.is_incomplete = true;
        self.has_secret_field |= !has_readable_state;
    }

    /// Takes every value in `json` for a secret.
    pub fn add_whole(&mut self, json: &Json) {
        self.add(json.raw(), None, MAX_DEPTH);
    }

    /// The payloads, details and hints of one entry.
    pub fn add_change(&mut self, change: &Change, names: &SecretNames) {
        match change {
            Change::Done { event, hints, .. } => {
                event.iter().flat_map(|it| it.payload()).for_each(|it| self.add_json(it, names));
                self.add_details(hints, names);
            }
            Change::Failed { failure, hints, .. } => {
                self.add_details(&failure.details, names);
                self.add_details(hints, names);
            }
            Change::Callback(callback) => self.add_json(&callback.payload, names),
            Change::SignalSent(signal) => self.add_json(&signal.payload, names),
            _ => {}
        }
    }

    fn add_details(&mut self, details: &Details, names: &SecretNames) {
        details.iter().filter(|(key, _)| names.has(key)).for_each(|(_, text)| self.add_text(text));
    }

    /// There are no `names` inside a secret.
    fn add(&mut self, raw: &RawValue, names: Option<&SecretNames>, depth: usize) {
        let Some(depth) = depth.checked_sub(1) else { return };
        match Shape::of(raw) {
            Shape::Array(items) => items.into_iter().for_each(|it| self.add(it, names, depth)),
            Shape::Object(fields) => {
                for (key, value) in fields {
                    // A map's keys may be the secret. A struct's seldom look like a number or an address.
                    if names.is_none() && key.contains(|c: char| c.is_ascii_digit() || c == '@') {
                        self.add_text(&key);
                    }
                    let inner = names.filter(|names| !names.has(&key));
                    self.has_secret_field |= inner.is_none();
                    self.add(value, inner, depth);
                }
            }
            Shape::Scalar if names.is_some() => {}
            Shape::Scalar => match serde_json::from_str::<String>(raw.get()) {
                Ok(text) => self.add_text(&text),
                Err(_) if ["true", "false", "null"].contains(&raw.get()) => {}
                Err(_) => self.add_text(raw.get()),
            },
        }
    }

    fn add_text(&mut self, text: &str) {
        let text = text.trim();
        if text.chars().nth(MIN_CHARS - 1).is_none() {
            return;
        }
        // As `{:?}` writes it into an error's text.
        let quoted = format!("{text:?}");
        for form in [text, &quoted[1..quoted.len() - 1]] {
            let prefix = &form[..form.floor_char_boundary(PREFIX_BYTES)];
            self.add_prefix(prefix.to_ascii_lowercase(), form.len());
        }
    }

    fn add_prefix(&mut self, prefix: String, length: usize) {
        let longest = self.lengths.entry(prefix).or_default();
        *longest = length.max(*longest);
    }
}
