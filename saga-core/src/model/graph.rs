//! The step graph as it is stored, so that a saga can be read and operated without its code.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{entry::is_default, ids::GraphId};

/// Names the end of a saga or a chain where a step is expected. No step may have this name.
pub(crate) const END: &str = "end";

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
    /// May fail, and the saga goes on without it. It is never undone.
    BestEffort,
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

    /// Whether it may run once the saga can no longer go back.
    pub const fn may_follow_pivot(self) -> bool {
        matches!(self, Self::Retriable | Self::BestEffort)
    }

    /// The word that declares it in `#[saga_executor]`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Command => "command",
            Self::Pivot => "pivot",
            Self::Retriable => "retriable",
            Self::BestEffort => "best_effort",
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

/// What a fork waits for before the saga goes on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Wait {
    /// Every branch has succeeded. One failure turns the saga back.
    #[default]
    All,
    /// Every branch has succeeded or failed.
    Settled,
    /// One branch has succeeded. If all fail, the saga turns back.
    First,
}

/// The word that declares it in `#[saga_executor]`.
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One step of a [`Graph`]. Other steps are named by their stored names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphStep {
    /// Its stored name.
    pub name: String,
    /// Its executor's stored name, if the saga has given the step another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executor: Option<String>,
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
    /// The locks that it takes before it starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<GraphLock>,
}

impl GraphStep {
    /// The name by which code that knows only its executor's type refers to it.
    pub(crate) fn executor_name(&self) -> &str {
        self.executor.as_ref().unwrap_or(&self.name)
    }
}

/// The locks of a [`GraphStep`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphLock {
    /// The name of the function that names them. Not part of the graph's identity.
    pub label: String,
    /// The step at whose end they are released. Without one, they are kept until the saga ends.
    pub until: Option<String>,
}

/// The branches of a [`GraphStep`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphFork {
    /// The stored names of the child sagas.
    pub sagas: Vec<String>,
    /// Whether the one child saga runs once for each element of a list.
    pub each: bool,
    /// The step that follows the branches, or `end` if none does.
    pub join: String,
    /// What the saga waits for before that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait: Wait,
}

impl GraphFork {
    /// The step that follows the branches, unless the saga ends with them.
    pub fn join_step(&self) -> Option<&str> {
        (self.join != END).then_some(&self.join)
    }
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
    /// The state's fields that sagas can be found by. Not part of the graph's identity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexed: Vec<String>,
    /// The graphs of its child sagas, for drawing. Not part of the graph's identity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<Graph>,
}

impl Graph {
    /// Stands in until a reader has looked the real graph up.
    pub(crate) fn placeholder() -> std::sync::Arc<Self> {
        Self::from_fields("", 0, "", &[]).into()
    }

    /// The graph of the child saga with this stored name. One that release 0.1 stored has none.
    pub fn branch(&self, name: &str) -> Option<&Self> {
        self.branches.iter().find(|branch| branch.name == name)
    }

    /// The name of the executor of the step with this stored name.
    pub(crate) fn executor_of<'a>(&'a self, step: &'a str) -> &'a str {
        self.step(step).map_or(step, GraphStep::executor_name)
    }

    /// The step with this stored name.
    pub fn step(&self, name: &str) -> Option<&GraphStep> {
        self.steps.iter().find(|step| step.name == name)
    }

    /// The steps that may follow `from` along edges and joins, and `from` itself.
    pub(crate) fn reachable<'a>(&'a self, from: &'a str) -> Vec<&'a GraphStep> {
        let (mut found, mut open) = (Vec::<&GraphStep>::new(), vec![from]);
        while let Some(name) = open.pop() {
            if let Some(step) = self.step(name).filter(|_| found.iter().all(|it| it.name != name)) {
                open.extend(
                    step.next.iter().chain(step.fork.iter().map(|it| &it.join)).map(String::as_str),
                );
                found.push(step);
            }
        }
        found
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
}
