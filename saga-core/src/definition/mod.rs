//! The API that users write sagas against: executor traits, step handles, errors and listeners.
//!
//! It is typed throughout. `binding` erases those types, so the engine sees only what is in
//! `attempt`.

pub(crate) mod attempt;
#[allow(missing_docs, reason = "public only for the macros")]
pub(crate) mod binding;
pub(crate) mod branch_states;
pub(crate) mod check;
pub(crate) mod codec;
pub(crate) mod context;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod executor;
pub(crate) mod index;
pub(crate) mod kinds;
pub(crate) mod listener;
pub(crate) mod markers;
pub(crate) mod revert;
pub(crate) mod saga;
pub(crate) mod signal;
pub(crate) mod state;
pub(crate) mod step;
pub(crate) mod transition;
