//! Journals: folded in memory, read from the store, and committed to it in batches.
//!
//! Nothing here knows about leases, executors or who waits for a saga.

mod batcher;
mod io;
mod loaded;
mod recent;
mod states;

pub(crate) use self::{
    io::Journals,
    loaded::{Draft, Journal, project, record},
};
