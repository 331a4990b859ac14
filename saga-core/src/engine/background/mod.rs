//! The loops that run for as long as the engine does, one to a file.

pub(super) mod branch_messages;
mod claim;
pub(super) mod dispatcher;
pub(super) mod heartbeat;
pub(crate) mod retention;
pub(crate) mod running_age;
