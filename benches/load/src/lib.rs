//! The load driver and workload that the saga benchmark and its peers share, so that every engine
//! is measured and checked by the same code.
//!
//! A runner parses [`Args`], hands [`drive`] a closure that takes one [`Order`] through its engine,
//! and prints the resulting [`Measurement`].

mod args;
mod driver;
mod measurement;
mod order;

pub use args::{Args, Store};
pub use driver::drive;
pub use measurement::Measurement;
pub use order::{Declined, Order, Outcome, Step};
