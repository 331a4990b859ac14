//! Runs the machine on tokio: calls executors, commits their results, and keeps leases and timers.
//!
//! From the top layer down, with each importing only those below it:
//!
//! - `api` is what applications call.
//! - `background` has the loops that run for as long as the engine does.
//! - `append` adds an entry to a saga that the caller does not own.
//! - `driver` is the task that runs one saga.
//! - `node` is what all the tasks of one engine share.
//! - `catalog` has the sagas that the application registered.
//! - `admission` limits how many sagas run at once, and `journal` reads and writes their entries.
//! - `telemetry`, `settings`, `outage`, `stuck` and `error` serve all of those.

mod admission;
pub(crate) mod api;
pub(crate) mod append;
pub(crate) mod background;
pub(crate) mod catalog;
mod driver;
pub(crate) mod error;
pub(crate) mod journal;
pub(crate) mod node;
mod outage;
pub(crate) mod settings;
pub(crate) mod stuck;
mod telemetry;
