//! What applications call: [`Engine`] with one file for each of its jobs, and the handles it returns.

pub(crate) mod builder;
mod engine;
mod graphs;
pub(crate) mod health;
mod migrate;
pub(crate) mod outcome;
mod polling;
pub(crate) mod resume;
pub(crate) mod run;
pub(crate) mod start;
mod watch;

pub use self::engine::Engine;
