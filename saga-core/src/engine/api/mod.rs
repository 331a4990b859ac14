//! What applications call: [`Engine`] with one file for each of its jobs, and the handles it returns.

pub(crate) mod address;
pub(crate) mod builder;
pub(crate) mod delivery;
mod engine;
mod graphs;
pub(crate) mod health;
mod migrate;
pub(crate) mod outcome;
mod polling;
pub(crate) mod reach;
pub(crate) mod resume;
pub(crate) mod run;
pub(crate) mod signal;
pub(crate) mod start;
pub(crate) mod unclaimed;
mod watch;

pub use self::engine::Engine;
