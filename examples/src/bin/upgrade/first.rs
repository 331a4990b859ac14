//! The first release, whose price is a float.

#[path = "steps.rs"]
mod steps;

use saga_core::SagaState;
use serde::{Deserialize, Serialize};

pub use self::steps::*;

#[derive(Serialize, Deserialize, SagaState)]
pub struct Order {
    pub item: String,
    pub price: f64,
}
