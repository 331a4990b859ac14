//! The error of a search.

use crate::{engine::error::Error, model::failure::Printable};

/// How much of a mistyped condition an error quotes.
const MAX_QUOTED_CHARS: usize = 100;

/// Why a [`Search`](crate::operate::Search) could not be run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SearchError {
    /// A condition cannot be parsed, or names a saga or a step that is not stored.
    #[error("`{}` is not {wanted}", Printable(.text))]
    #[non_exhaustive]
    Invalid {
        /// What was typed, cut to 100 characters.
        text: String,
        /// What it should have been.
        wanted: String,
    },
    /// The store failed.
    #[error(transparent)]
    Engine(#[from] Error),
}

pub(super) fn invalid(text: &str, wanted: impl Into<String>) -> SearchError {
    SearchError::Invalid {
        text: text.chars().take(MAX_QUOTED_CHARS).collect(),
        wanted: wanted.into(),
    }
}
