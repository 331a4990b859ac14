//! What a release stored opens, whole, in every later one.
//!
//! The folders `1` and `1-complete` hold what release 0.1.0 wrote. They never change.

mod fixture;
mod migration;
mod orders;
mod trips;
