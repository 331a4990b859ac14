//! Replaces secrets in text and in JSON.

use std::{collections::BTreeMap, ops::Range};

use serde_json::value::RawValue;

use super::{SecretNames, SecretValues, search::Search};
use crate::model::{
    event::StoredEvent,
    failure::{Details, Failure},
    json::{Json, MAX_DEPTH, Shape},
};

pub(crate) const HIDDEN: &str = "[secret]";

pub(crate) enum Redaction {
    Nothing,
    Found {
        names: SecretNames,
        values: Search,
        has_secret_field: bool,
    },
    /// The secrets could not be learned, so anything may be one.
    Everything,
}

impl Redaction {
    pub fn new(names: SecretNames, values: SecretValues) -> Self {
        let has_secret_field = values.has_secret_field;
        if has_secret_field && values.is_incomplete {
            return Self::Everything;
        }
        match Search::new(values) {
            Ok(values) => Self::Found { names, values, has_secret_field },
            Err(_) => Self::Everything,
        }
    }

    /// Whether the sagas that it is for may hold a secret, in a form that it would not find.
    pub fn has_secret_field(&self) -> bool {
        match self {
            Self::Nothing => false,
            Self::Found { has_secret_field, .. } => *has_secret_field,
            Self::Everything => true,
        }
    }

    /// What is shown in place of a whole payload.
    pub fn hidden() -> Json {
        Json::new(HIDDEN).expect("text is JSON")
    }

    pub fn text(&self, text: &mut String) {
        let mut ranges = self.secrets_in(text);
        if ranges.is_empty() {
            return;
        }
        ranges.sort_by_key(|range| range.start);
        let (mut shown, mut done) = (String::new(), 0);
        for range in ranges {
            if range.start >= done {
                shown.extend([&text[done..range.start], HIDDEN]);
            }
            done = done.max(range.end);
        }
        *text = shown + &text[done..];
    }

    fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Found { values, .. } => values.find_in(text),
            Self::Everything => Vec::from_iter((!text.is_empty()).then_some(0..text.len())),
        }
    }

    fn hides_key(&self, key: &str) -> bool {
        matches!(self, Self::Found { names, .. } if names.has(key))
    }

    pub fn json(&self, json: &mut Json) {
        match self {
            Self::Nothing => {}
            Self::Found { .. } => {
                *json = self.copy(json.raw(), MAX_DEPTH).unwrap_or_else(Self::hidden)
            }
            Self::Everything => *json = Self::hidden(),
        }
    }

    /// `None` if all of it must be hidden.
    fn copy(&self, raw: &RawValue, depth: usize) -> Option<Json> {
        let depth = depth.checked_sub(1)?;
        let inner = |value| self.copy(value, depth).unwrap_or_else(Self::hidden);
        match Shape::of(raw) {
            Shape::Array(items) => Json::new(&Vec::from_iter(items.into_iter().map(inner))).ok(),
            Shape::Object(fields) => Json::new(&self.map(fields, inner, Self::hidden)).ok(),
            // It is nested in a way that could not be taken apart.
            Shape::Scalar if raw.get().starts_with(['{', '[']) => None,
            Shape::Scalar if raw.get().starts_with('"') => {
                let mut text: String = serde_json::from_str(raw.get()).ok()?;
                self.text(&mut text);
                Json::new(&text).ok()
            }
            Shape::Scalar => self.secrets_in(raw.get()).is_empty().then(|| Json::from_raw(raw)),
        }
    }

    /// Hides the values under secret names, and keeps apart the keys that were secrets themselves.
    fn map<A, B>(
        &self,
        entries: BTreeMap<String, A>,
        show: impl Fn(A) -> B,
        hidden: impl Fn() -> B,
    ) -> BTreeMap<String, B> {
        let mut shown = BTreeMap::new();
        for (mut key, value) in entries {
            let value = if self.hides_key(&key) { hidden() } else { show(value) };
            self.text(&mut key);
            if shown.contains_key(&key) {
                key = format!("{key} {}", shown.len() + 1);
            }
            shown.insert(key, value);
        }
        shown
    }

    pub fn details(&self, details: &mut Details) {
        let show = |mut text| {
            self.text(&mut text);
            text
        };
        *details = self.map(std::mem::take(details), show, || HIDDEN.to_owned());
    }

    pub fn failure(&self, failure: &mut Failure) {
        self.text(&mut failure.message);
        self.details(&mut failure.details);
    }

    pub fn event(&self, event: &mut StoredEvent) {
        let (mut name, mut payload) = (event.name().to_owned(), event.payload().cloned());
        self.text(&mut name);
        payload.iter_mut().for_each(|payload| self.json(payload));
        *event = StoredEvent::new(&name, payload);
    }
}
