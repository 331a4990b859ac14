//! Sagas whose route and participants a test scripts.

#[macro_use]
mod executors;
pub mod forks;
mod rig;
mod shop;
mod world;

pub use std::time::Duration;

pub use saga_core::{
    Attention, Cause, EngineBuilder, Error, Happening, Outcome, Refusal, Run, StepStatus, Waiting,
    prelude::*,
};
pub use saga_tests::{
    Fault, PATIENCE, TestDb, eventually, on_every_database, on_every_store, on_stores,
};
pub use serde::{Deserialize, Serialize};
pub use tokio::time::{Instant, sleep};

pub use self::{
    executors::{Order, Reply, is_named},
    rig::{KEY, Rig, failures},
    shop::*,
    world::{Act, Call, World},
};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
