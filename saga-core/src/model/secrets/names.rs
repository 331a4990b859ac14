//! The names of the fields that are marked secret.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::graph::Graph;

/// Names the shared record that lists what any release has marked. It is part of the stored format.
pub(crate) const SECRETS_RECORD: &str = "secrets";

/// The secret fields of one type, which `#[derive(SagaState)]` registers when the program is linked.
///
/// A macro cannot see which types a state, an event or a callback is made of. This way a mark counts
/// however deep its type lies.
pub struct MarkedFields(pub &'static [&'static str]);

inventory::collect!(MarkedFields);

/// Case, `_` and `-` are left out, because serde's `rename_all` may have changed them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SecretNames(BTreeSet<String>);

fn letters(name: &str) -> String {
    name.chars().filter(|c| !matches!(c, '_' | '-')).flat_map(char::to_lowercase).collect()
}

impl SecretNames {
    /// Those of this program, and of these graphs.
    pub fn known<'a>(graphs: impl IntoIterator<Item = &'a Graph>) -> Self {
        let linked = inventory::iter::<MarkedFields>().flat_map(|marked| marked.0.iter().copied());
        let stored = graphs.into_iter().flat_map(|graph| &graph.secrets);
        Self(linked.map(letters).chain(stored.map(|name| letters(name))).collect())
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, key: &str) -> bool {
        !self.is_empty() && self.0.contains(&letters(key))
    }
}
