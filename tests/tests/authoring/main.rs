//! The tools for authors: the test kit, the fault sweep and the diagrams.

mod alone;
mod diagrams;
mod kit;
mod paying;
mod shop;
mod sweep;
