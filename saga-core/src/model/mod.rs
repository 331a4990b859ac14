//! The vocabulary that every other module shares. It imports none of them.

pub(crate) mod callback;
pub(crate) mod check;
mod diagram;
pub(crate) mod entry;
mod entry_bytes;
pub(crate) mod envelope;
pub(crate) mod erased;
pub(crate) mod event;
pub(crate) mod failure;
#[allow(missing_docs, reason = "public only for the macros")]
pub(crate) mod field_spec;
pub(crate) mod flow;
#[cfg(test)]
mod golden;
pub(crate) mod graph;
mod graph_diff;
pub(crate) mod ids;
pub(crate) mod json;
pub(crate) mod keys;
pub(crate) mod label;
pub(crate) mod loss;
pub(crate) mod message;
mod name;
pub(crate) mod notice;
pub(crate) mod patch;
pub(crate) mod queue;
pub(crate) mod random;
pub(crate) mod retry;
pub(crate) mod revision;
pub(crate) mod rules;
pub(crate) mod secrets;
pub(crate) mod service;
pub(crate) mod status;
mod strict;
pub(crate) mod subject;
pub(crate) mod time;

pub use self::name::Name;

/// A record's position in its saga's journal, from 0.
pub(crate) type Seq = u32;
