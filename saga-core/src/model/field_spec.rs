//! The description of each field of a saga, which the macros write as constants.
//!
//! The compile-time graph check reads these, and the stored `Graph` is built from them.

use super::graph::{InDoubt, StepKind};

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

/// What a field of a saga is.
#[derive(Debug, Clone, Copy)]
pub enum Role {
    Step(StepKind),
    /// A child saga, with the specs of its own fields.
    Branch(&'static [FieldSpec]),
    /// Its macro has reported an error, so the graph check stays silent.
    Broken,
}

/// One field of a saga. For an executor, it mirrors the arguments of `#[saga_executor]`.
#[derive(Debug, Clone, Copy)]
pub struct FieldSpec {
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

impl FieldSpec {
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
