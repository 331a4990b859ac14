//! The loops that run for as long as the engine does, one to a file.

pub(super) mod branch_messages;
pub(crate) mod claim;
pub(super) mod dispatcher;
pub(super) mod heartbeat;
pub(crate) mod lost_graphs;
mod open_claims;
pub(crate) mod report;
pub(crate) mod retention;
pub(crate) mod running_age;
pub(crate) mod spare_slots;
