//! Benchmarks of every interface that users call. Build it with `--release`.
//!
//! SQLite and the in-memory store need nothing. The other figures need the servers of
//! `scripts/servers`, and say so when those are missing.

mod child;
mod compare;
mod database;
mod features;
mod run;
mod sagas;

use anyhow::{Result, ensure};
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Runs the order workload on this SDK and its peers, interleaved, and prints the ratios.
    Compare(compare::Options),
    /// Times each feature and interface, and holds it against its target.
    Features(features::Options),
    /// Takes one measurement, and prints it as a line of JSON.
    Run(run::Options),
    /// Starts sagas whose first step never ends, and waits to be killed.
    #[command(hide = true)]
    Stall { url: String, sagas: u32 },
}

#[tokio::main]
async fn main() -> Result<()> {
    let command = Command::parse();
    ensure!(!cfg!(debug_assertions), "a debug build says nothing about speed: add `--release`");
    match command {
        Command::Compare(options) => compare::run(&options).await,
        Command::Features(options) => features::run(&options).await,
        Command::Run(options) => run::print(&options).await,
        Command::Stall { url, sagas } => features::recovery::stall(&url, sagas).await,
    }
}
