//! Lists the values that one JSON document has, and another does not have in the same place.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::value::RawValue;

use crate::model::json::{self, MAX_DEPTH, Shape};

/// Arithmetic on doubles may be off by this share, which loses nothing.
const NOISE: f64 = 1e-12;
/// A narrower float is off by at most this share.
const ROUNDING: f64 = 1e-6;

/// One key on the way to a value. Positions in lists are left out.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub key: String,
    pub value: &'a RawValue,
    /// Whether the other document has this key.
    pub is_written: bool,
}

pub(super) struct Missing<'a> {
    pub path: Vec<Field<'a>>,
    /// A scalar, or an empty list or object.
    pub text: &'a RawValue,
    /// Whether the loss is certain: a number has fewer digits, or a list fewer equal items.
    pub is_lost: bool,
}

impl Missing<'_> {
    pub fn keys(&self) -> Vec<String> {
        self.path.iter().map(|field| field.key.clone()).collect()
    }
}

/// Where items of a list and of one variant lack the same key, only the first is listed.
pub(super) fn missing<'a>(from: &'a RawValue, other: &RawValue, nulls: bool) -> Vec<Missing<'a>> {
    let (path, tags, seen, found) = Default::default();
    let mut walk = Walk { other: other.get(), nulls, path, tags, seen, found };
    walk.visit(from, Some(other), MAX_DEPTH);
    walk.found
}

/// A path, the variants on it, and the value if it has changed.
type Kind<'a> = (Vec<String>, Vec<Option<&'a str>>, Option<&'a str>);

struct Walk<'a, 'b> {
    other: &'b str,
    nulls: bool,
    path: Vec<Field<'a>>,
    /// The variant of each list item on the path.
    tags: Vec<Option<&'a str>>,
    seen: BTreeSet<Kind<'a>>,
    found: Vec<Missing<'a>>,
}

impl<'a> Walk<'a, '_> {
    fn visit(&mut self, value: &'a RawValue, other: Option<&RawValue>, depth: usize) {
        let is_null = value.get() == "null" && (other.is_some() || !self.nulls);
        if is_null || other.is_some_and(|other| other.get() == value.get()) {
            return;
        }
        match (Shape::of(value), other.map(Shape::of)) {
            _ if depth == 0 => self.report(value, other),
            (Shape::Object(fields), Some(Shape::Object(others))) => {
                self.visit_fields(fields, &others, depth);
            }
            (Shape::Object(fields), _) if !fields.is_empty() => {
                self.visit_fields(fields, &BTreeMap::new(), depth);
            }
            (Shape::Array(items), Some(Shape::Array(others))) => {
                self.visit_items(items, others, depth);
            }
            (Shape::Array(items), _) if !items.is_empty() => {
                self.visit_items(items, Vec::new(), depth);
            }
            _ => self.report(value, other),
        }
    }

    fn visit_fields(
        &mut self,
        fields: BTreeMap<String, &'a RawValue>,
        others: &BTreeMap<String, &RawValue>,
        depth: usize,
    ) {
        for (key, value) in fields {
            let other = others.get(&key).copied();
            self.path.push(Field { key, value, is_written: other.is_some() });
            self.visit(value, other, depth - 1);
            self.path.pop();
        }
    }

    /// A set may come back in another order, so equal items pair off first.
    fn visit_items(&mut self, items: Vec<&'a RawValue>, others: Vec<&RawValue>, depth: usize) {
        let mut unpaired = BTreeMap::<_, VecDeque<_>>::new();
        for (place, other) in others.iter().enumerate() {
            unpaired.entry(json::digest(other)).or_default().push_back(place);
        }
        let mut changed = Vec::new();
        for item in items {
            match unpaired.get_mut(&json::digest(item)).map(VecDeque::pop_front) {
                Some(Some(_)) => {}
                Some(None) => self.add(item, Some(item), true),
                None => changed.push(item),
            }
        }
        let mut places = BTreeSet::from_iter(unpaired.into_values().flatten());
        for item in changed {
            self.tags.push(tag(item));
            self.visit(item, places.pop_first().map(|place| others[place]), depth - 1);
            self.tags.pop();
        }
    }

    fn report(&mut self, text: &'a RawValue, other: Option<&RawValue>) {
        let error = other.and_then(|other| relative_error(text.get(), other.get()));
        if error.is_some_and(|error| error < NOISE) {
            return;
        }
        let is_rounded =
            error.is_some_and(|error| error < ROUNDING) && !self.other.contains(text.get());
        self.add(text, other, is_rounded);
    }

    fn add(&mut self, text: &'a RawValue, other: Option<&RawValue>, is_lost: bool) {
        let value = Missing { path: self.path.clone(), text, is_lost };
        if self.seen.insert((value.keys(), self.tags.clone(), other.map(|_| text.get()))) {
            self.found.push(value);
        }
    }
}

/// The variant, if the item may be an enum with a tag. Serde writes that first.
fn tag(item: &RawValue) -> Option<&str> {
    let (_, value) = item.get().strip_prefix("{\"")?.split_once("\":\"")?;
    Some(value.split_once('"')?.0)
        .filter(|word| word.chars().all(|c| c.is_alphabetic() || c == '_'))
}

/// How far a float is from a number. An integer that is not kept exactly is never within [`NOISE`].
fn relative_error(number: &str, float: &str) -> Option<f64> {
    let float = Some(float).filter(|text| text.contains(['.', 'e']))?.parse::<f64>().ok()?;
    let near = number.parse::<f64>().ok()?;
    let error = if near == float { 0.0 } else { ((near - float) / near).abs() };
    let is_inexact = number.parse::<i128>().is_ok_and(|exact| exact != float as i128);
    Some(if is_inexact { error.max(NOISE) } else { error })
}
