//! The description of each field of a saga, which the macros write as constants.
//!
//! The compile-time graph check reads these, and the stored `Graph` is built from them.

use std::{any::TypeId, fmt};

use super::{
    Name,
    graph::{END, Graph, GraphFork, GraphLock, GraphStep, InDoubt, StepKind, Wait},
};

/// A reference to an executor or a saga. It holds names and no pointer, because steps may form a
/// loop and constants may not.
#[derive(Debug, Clone, Copy)]
pub struct Link {
    /// The stored name.
    pub name: &'static str,
    /// The name of the Rust type, for error messages.
    pub type_name: &'static str,
    /// Whether the named type takes callbacks, so that a step may `pause_then` into it.
    pub resumes: bool,
}

/// What a method that takes an executor's type knows it by. Several steps may have one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ExecutorId {
    /// The stored name that the type declares.
    pub name: &'static str,
    /// Its state, if it is generic over that.
    pub state: Option<TypeId>,
}

impl fmt::Display for ExecutorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

/// What a field of a saga is.
#[derive(Debug, Clone, Copy)]
pub enum Role {
    Step(StepKind),
    /// A child saga, with the specs of its own fields, and its graph.
    Branch(&'static [FieldSpec], fn() -> Graph),
    /// Its macro has reported an error, so the graph check stays silent.
    Broken,
}

/// What follows a fork's branches.
#[derive(Debug, Clone, Copy)]
pub enum Join {
    Step(Link),
    End,
    /// The one that the saga chooses.
    Successor,
}

/// The successor that a saga chooses for a field, with `#[step(then = ...)]`.
#[derive(Debug, Clone, Copy)]
pub enum Successor {
    /// The next field that is a forward step, or else the end.
    Following,
    Field(usize),
    End,
}

/// One field of a saga. For an executor, it mirrors the arguments of `#[saga_executor]` and `#[step]`.
#[derive(Debug, Clone, Copy)]
pub struct FieldSpec {
    pub link: Link,
    pub executor: ExecutorId,
    pub role: Role,
    pub next: &'static [Link],
    /// Whether its `next` has `_`.
    pub proceeds: bool,
    pub then: Successor,
    pub ends: bool,
    pub in_doubt: Option<InDoubt>,
    pub of: Option<Link>,
    pub revert_before: Option<Link>,
    pub revert_after: Option<Link>,
    pub fork: &'static [Link],
    pub fork_each: bool,
    pub join: Option<Join>,
    pub wait: Wait,
    pub resumes: bool,
    pub revert_resumes: bool,
    pub rewinds: bool,
    pub service: Option<&'static str>,
    /// The name of its `lock` function.
    pub lock: Option<&'static str>,
    pub until: Option<Link>,
}

/// A step somewhere in a saga's tree.
pub(crate) struct StepPath {
    /// The names of the child sagas that lead down to it.
    pub branch: Vec<Name>,
    pub step: Name,
}

/// Such as `book-hotel/confirm`.
impl fmt::Display for StepPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.branch.iter().try_for_each(|saga| write!(f, "{saga}/"))?;
        f.write_str(&self.step)
    }
}

impl FieldSpec {
    pub const BROKEN: Self =
        Self::new(Link { name: "", type_name: "", resumes: false }, Role::Broken);

    pub const fn new(link: Link, role: Role) -> Self {
        Self {
            link,
            executor: ExecutorId { name: link.name, state: None },
            role,
            next: &[],
            proceeds: false,
            then: Successor::Following,
            ends: false,
            in_doubt: None,
            of: None,
            revert_before: None,
            revert_after: None,
            fork: &[],
            fork_each: false,
            join: None,
            wait: Wait::All,
            resumes: false,
            revert_resumes: false,
            rewinds: false,
            service: None,
            lock: None,
            until: None,
        }
    }

    /// Applies the arguments of `#[step]`.
    pub const fn with(mut self, name: Option<&'static str>, then: Successor) -> Self {
        if let Some(name) = name {
            self.link.name = name;
        }
        self.then = then;
        self
    }

    pub(crate) const fn kind(&self) -> Option<StepKind> {
        match self.role {
            Role::Step(kind) => Some(kind),
            Role::Branch(..) | Role::Broken => None,
        }
    }

    pub(super) const fn is_forward(&self) -> bool {
        matches!(self.kind(), Some(kind) if !kind.is_chained())
    }

    /// Whether it leaves any way on to the saga.
    pub(super) const fn needs_successor(&self) -> bool {
        self.proceeds || matches!(self.join, Some(Join::Successor))
    }

    /// An executor that names its own type means this step, whatever the saga calls it.
    pub(super) const fn resolve(&self, link: Link) -> Link {
        if str_eq(link.name, self.executor.name) { self.link } else { link }
    }

    /// The successor that the saga chooses for `fields[index]`. It is `None` for the end.
    pub(crate) const fn successor(fields: &[Self], index: usize) -> Option<Link> {
        let mut next = match fields[index].then {
            Successor::Field(chosen) => return Some(fields[chosen].link),
            Successor::End => return None,
            Successor::Following => index + 1,
        };
        while next < fields.len() && !fields[next].is_forward() {
            next += 1;
        }
        if next < fields.len() { Some(fields[next].link) } else { None }
    }

    /// The step that follows the branches of `fields[index]`, if it has both.
    pub(super) const fn join_step(fields: &[Self], index: usize) -> Option<Link> {
        match fields[index].join {
            Some(Join::Step(link)) => Some(fields[index].resolve(link)),
            Some(Join::Successor) => Self::successor(fields, index),
            Some(Join::End) | None => None,
        }
    }

    /// Every step that has this executor, among a saga's `fields` and in its branches.
    pub(crate) fn steps_of(fields: &[Self], executor: ExecutorId) -> Vec<StepPath> {
        let within = |field: &Self| match field.role {
            Role::Branch(inner, _) => {
                let mut steps = Self::steps_of(inner, executor);
                steps.iter_mut().for_each(|path| path.branch.insert(0, field.link.name.into()));
                steps
            }
            _ if field.executor == executor => {
                vec![StepPath { branch: Vec::new(), step: field.link.name.into() }]
            }
            _ => Vec::new(),
        };
        fields.iter().flat_map(within).collect()
    }
}

pub(super) const fn str_eq(a: &str, b: &str) -> bool {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    if a.len() != b.len() {
        return false;
    }
    // Const evaluation is slow, so start at the end, where `step-1` and `step-2` differ.
    let mut left = a.len();
    while left > 0 && a[left - 1] == b[left - 1] {
        left -= 1;
    }
    left == 0
}

impl Graph {
    pub(crate) fn from_fields(name: &str, version: u32, start: &str, fields: &[FieldSpec]) -> Self {
        let branch = |field: &FieldSpec| match field.role {
            Role::Branch(_, graph) => Some(graph()),
            _ => None,
        };
        Self {
            name: name.to_owned(),
            version,
            start: start.to_owned(),
            steps: (0..fields.len()).filter_map(|index| graph_step(fields, index)).collect(),
            custom_keys: false,
            secrets: Vec::new(),
            indexed: Vec::new(),
            branches: fields.iter().filter_map(branch).collect(),
        }
    }
}

fn graph_step(fields: &[FieldSpec], index: usize) -> Option<GraphStep> {
    let spec = &fields[index];
    let name_of = |link: Link| link.name.to_owned();
    let mut next = Vec::from_iter(spec.next.iter().map(|link| name_of(spec.resolve(*link))));
    let successor = spec.proceeds.then(|| FieldSpec::successor(fields, index).map(name_of));
    let ends = spec.ends || successor == Some(None);
    next.extend(successor.flatten().filter(|successor| !next.contains(successor)));
    Some(GraphStep {
        name: name_of(spec.link),
        executor: (spec.executor.name != spec.link.name).then(|| spec.executor.name.to_owned()),
        kind: spec.kind()?,
        next,
        ends,
        in_doubt: spec.in_doubt,
        revert_before: spec.revert_before.map(name_of),
        revert_after: spec.revert_after.map(name_of),
        fork: spec.join.map(|_| GraphFork {
            sagas: spec.fork.iter().copied().map(name_of).collect(),
            each: spec.fork_each,
            join: FieldSpec::join_step(fields, index).map_or(END.to_owned(), name_of),
            wait: spec.wait,
        }),
        resumes: spec.resumes,
        revert_resumes: spec.revert_resumes,
        service: spec.service.map(str::to_owned),
        lock: spec.lock.map(|label| GraphLock {
            label: label.to_owned(),
            until: spec.until.map(|last| name_of(spec.resolve(last))),
        }),
    })
}
