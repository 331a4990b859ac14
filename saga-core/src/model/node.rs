//! What the macros say about each field of a saga, as constants that the compiler can check.

use super::graph::{InDoubt, StepKind};

/// An edge. It holds names, because nodes that point at each other cannot form a loop in a const.
#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub name: &'static str,
    pub type_name: &'static str,
    /// Whether the named type takes callbacks, so that a step may `pause_then` into it.
    pub resumes: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Role {
    Step(StepKind),
    /// A child saga, with the nodes of its own fields.
    Branch(&'static [Node]),
    /// Its macro has reported an error, so the graph check stays silent.
    Broken,
}

#[derive(Debug, Clone, Copy)]
pub struct Node {
    pub link: Link,
    pub role: Role,
    pub next: &'static [Link],
    pub ends: bool,
    pub in_doubt: Option<InDoubt>,
    pub of: Option<Link>,
    pub revert_before: Option<Link>,
    pub revert_after: Option<Link>,
    pub fork: &'static [Link],
    pub fork_each: bool,
    pub join: Option<Link>,
    pub resumes: bool,
    pub revert_resumes: bool,
    pub service: Option<&'static str>,
}

impl Node {
    pub const BROKEN: Self =
        Self::new(Link { name: "", type_name: "", resumes: false }, Role::Broken);

    pub const fn new(link: Link, role: Role) -> Self {
        Self {
            link,
            role,
            next: &[],
            ends: false,
            in_doubt: None,
            of: None,
            revert_before: None,
            revert_after: None,
            fork: &[],
            fork_each: false,
            join: None,
            resumes: false,
            revert_resumes: false,
            service: None,
        }
    }

    pub(crate) const fn kind(&self) -> Option<StepKind> {
        match self.role {
            Role::Step(kind) => Some(kind),
            Role::Branch(_) | Role::Broken => None,
        }
    }
}
