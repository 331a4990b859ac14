//! The tools for authors: the test kit, the fault sweep and the diagrams.

mod alone;
mod composition;
mod diagrams;
mod http_sweep;
mod kit;
mod paying;
mod reaching;
mod shop;
mod snapshots;
mod sweep;
mod virtual_time;
