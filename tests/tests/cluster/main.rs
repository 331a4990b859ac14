//! Stores, many nodes and real processes, under faults.

mod conformance;
mod faults;
mod processes;
mod schema;
mod support;
