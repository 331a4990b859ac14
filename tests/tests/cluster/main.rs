//! Stores, many nodes and real processes, under faults.

mod conformance;
