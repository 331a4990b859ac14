//! The step graph as it is stored, so that a saga can be read and operated without its code.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    field_spec::{FieldSpec, Link},
    ids::GraphId,
};

/// The largest integer that every JSON reader keeps exact. As a mask, it keeps 53 bits.
const MAX_EXACT_JSON_INTEGER: i64 = (1 << 53) - 1;

/// The kind of a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// Changes nothing, so it has no undo.
    Query,
    /// Has an effect, and a `revert` that undoes it.
    Command,
    /// The point of no return.
    Pivot,
    /// Must succeed in the end.
    Retriable,
    /// Runs before its command's `revert`.
    RevertBefore,
    /// Runs after its command's `revert`.
    RevertAfter,
}

impl StepKind {
    /// Whether it belongs to a command's before or after chain.
    pub const fn is_chained(self) -> bool {
        matches!(self, Self::RevertBefore | Self::RevertAfter)
    }

    /// Whether a saga that has done it can no longer go back.
    pub const fn is_irreversible(self) -> bool {
        matches!(self, Self::Pivot | Self::Retriable)
    }

    /// The word that declares it in `#[saga_executor]`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Command => "command",
            Self::Pivot => "pivot",
            Self::Retriable => "retriable",
            Self::RevertBefore => "revert_before",
            Self::RevertAfter => "revert_after",
        }
    }
}

impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What the engine does when it must go back past a step that may or may not have happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InDoubt {
    /// Runs `revert` anyway.
    Revert,
    /// Asks the participant through `confirm`.
    Confirm,
    /// Stops for a person.
    Manual,
}

/// One step of a [`Graph`]. Other steps are named by their stored names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphStep {
    /// Its stored name.
    pub name: String,
    /// Its kind.
    pub kind: StepKind,
    /// The steps it may lead to.
    pub next: Vec<String>,
    /// Whether it may end the saga or, in a chain, the chain.
    pub ends: bool,
    /// For a command or a pivot, its policy.
    pub in_doubt: Option<InDoubt>,
    /// The first step of its before chain.
    pub revert_before: Option<String>,
    /// The first step of its after chain.
    pub revert_after: Option<String>,
    /// The branches it may start.
    pub fork: Option<GraphFork>,
    /// Whether it takes callbacks.
    pub resumes: bool,
    /// Whether its `revert` takes callbacks.
    pub revert_resumes: bool,
    /// The participant it calls. Not part of the graph's identity.
    pub service: Option<String>,
}

/// The branches of a [`GraphStep`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphFork {
    /// The stored names of the child sagas.
    pub sagas: Vec<String>,
    /// Whether the one child saga runs once for each element of a list.
    pub each: bool,
    /// The step that follows when all have succeeded.
    pub join: String,
}

/// One version of a saga: its steps and their edges.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Graph {
    /// The saga's stored name.
    pub name: String,
    /// Its version.
    pub version: u32,
    /// The first step.
    pub start: String,
    /// The steps, in the order of the saga's fields.
    pub steps: Vec<GraphStep>,
    /// Whether the saga supplies its own key format.
    pub custom_keys: bool,
    /// The state's fields that operators are not shown. Not part of the graph's identity.
    pub secrets: Vec<String>,
}

impl Graph {
    pub(crate) fn from_fields(
        name: &str,
        version: u32,
        start: &str,
        specs: &[FieldSpec],
        secrets: &[&str],
        custom_keys: bool,
    ) -> Self {
        let name_of = |link: Link| link.name.to_owned();
        let names = |links: &[Link]| links.iter().copied().map(name_of).collect();
        let step = |spec: &FieldSpec| {
            Some(GraphStep {
                name: name_of(spec.link),
                kind: spec.kind()?,
                next: names(spec.next),
                ends: spec.ends,
                in_doubt: spec.in_doubt,
                revert_before: spec.revert_before.map(name_of),
                revert_after: spec.revert_after.map(name_of),
                fork: spec.join.map(|join| GraphFork {
                    sagas: names(spec.fork),
                    each: spec.fork_each,
                    join: name_of(join),
                }),
                resumes: spec.resumes,
                revert_resumes: spec.revert_resumes,
                service: spec.service.map(str::to_owned),
            })
        };
        Self {
            name: name.to_owned(),
            version,
            start: start.to_owned(),
            steps: specs.iter().filter_map(step).collect(),
            custom_keys,
            secrets: secrets.iter().map(|&field| field.to_owned()).collect(),
        }
    }

    /// Stands in until a reader has looked the real graph up.
    pub(crate) fn placeholder() -> std::sync::Arc<Self> {
        Self::from_fields("", 0, "", &[], &[], false).into()
    }

    /// The step with this stored name.
    pub fn step(&self, name: &str) -> Option<&GraphStep> {
        self.steps.iter().find(|step| step.name == name)
    }

    /// A digest of the name, version and shape. The order of steps and edges does not count.
    pub fn id(&self) -> GraphId {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{} {}\n", self.name, self.version).as_bytes());
        for fact in self.facts() {
            hasher.update(fact.as_bytes()).update(b"\n");
        }
        let mut bytes = [0; 8];
        bytes.copy_from_slice(&hasher.finalize().as_bytes()[..8]);
        GraphId(i64::from_be_bytes(bytes) & MAX_EXACT_JSON_INTEGER)
    }

    /// Whether a JSON key is hidden from operators. Case, `_` and `-` are ignored, because serde's
    /// `rename_all` may have changed them.
    pub(crate) fn is_secret(&self, field: &str) -> bool {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|c| !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
        }
        self.secrets.iter().any(|secret| letters(secret).eq(letters(field)))
    }
}
