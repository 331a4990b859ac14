//! What users write: executor traits, step handles, errors and listeners.

pub(crate) mod attempt;
#[allow(missing_docs, reason = "public only for the macros")]
pub(crate) mod binding;
pub(crate) mod check;
pub(crate) mod context;
pub(crate) mod error;
pub(crate) mod executor;
pub(crate) mod kinds;
pub(crate) mod listener;
#[allow(missing_docs, reason = "public only for the macros")]
pub(crate) mod markers;
pub(crate) mod revert;
pub(crate) mod saga;
pub(crate) mod state;
pub(crate) mod step;
pub(crate) mod transition;
