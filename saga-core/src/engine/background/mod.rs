//! The loops that run for as long as the engine does, one to a file.

mod abandoned_places;
pub(super) mod branch_messages;
pub(crate) mod claim;
pub(super) mod declined;
pub(super) mod dispatcher;
pub(super) mod heartbeat;
pub(super) mod locks;
pub(crate) mod lost_graphs;
mod open_claims;
pub(crate) mod queue_survey;
pub(super) mod queues;
pub(crate) mod report;
pub(crate) mod retention;
pub(crate) mod running_age;
pub(crate) mod spare_slots;
pub(crate) mod stranded;
pub(crate) mod unreadable;
