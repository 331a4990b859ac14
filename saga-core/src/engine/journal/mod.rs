//! Journals: folded in memory, read from the store, and committed to it in batches.
//!
//! Nothing here knows about leases, executors or who waits for a saga.

mod batcher;
mod checkpoints;
mod codec;
mod io;
mod loaded;
mod recent;
mod requests;
mod salvage;
mod sender;
mod states;

pub(crate) use self::{
    codec::{check_available, record},
    io::Journals,
    loaded::{Draft, FirstState, Head, Journal},
    salvage::{is_damage, unreadable},
};
