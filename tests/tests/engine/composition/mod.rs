//! Branches that fail alone or race, and steps that are reused or may fail.

mod best_effort;
mod forks;
mod races;
mod reuse;
