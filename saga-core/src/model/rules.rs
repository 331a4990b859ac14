//! The version of the rules that an entry is folded under.
//!
//! A journal must fold the same in every release. So a change to what an entry means gets a new
//! version here, and the machine keeps the old meaning for entries under an older one. A saga moves
//! to the writer's rules with the next entry that it gets, which records the move.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Rules(u16);

impl Rules {
    /// Those of a journal that names none. A step's resume token is its default key.
    pub const FIRST: Self = Self(1);
    /// A resume token is a secret of its own.
    pub const SECRET_TOKENS: Self = Self(2);
    /// A callback that no step takes needs a person.
    pub const UNANSWERED_CALLBACKS: Self = Self(2);
    /// `confirm` runs before a command is undone whose result could not be stored.
    pub const CONFIRMS_LOST_RESULTS: Self = Self(2);
    /// The rules that this release writes under, and the newest that it can fold.
    pub const CURRENT: Self = Self::SECRET_TOKENS;
}
