//! Stores, many nodes and real processes, under faults.

mod conformance;
mod connections;
mod durability;
mod faults;
mod isolation;
mod lost_commits;
mod processes;
mod schema;
mod support;
