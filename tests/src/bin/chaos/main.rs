//! Runs mixed sagas on real processes under seeded faults, and judges from the participants' ledger.
//!
//! ```text
//! cargo run --release -p saga-tests --bin chaos -- --store URL --seed 1 --sagas 10000
//! cargo run --release -p saga-tests --bin chaos -- --simulate 1000 --seed 1 --sagas 500
//! ```
//!
//! It exits with 1 on a violation, and with 2 if it could not run.

mod audit;
mod customer;
mod faults;
mod fleet;
mod ledger;
mod plan;
mod run;
mod simulation;

use std::{num::NonZero, path::PathBuf, process::ExitCode};

use clap::{ArgGroup, Parser};

use self::faults::Fault;

/// Runs mixed sagas on real processes under seeded faults, and checks that nothing went wrong.
#[derive(Parser)]
#[command(group(ArgGroup::new("database").required(true)))]
struct Args {
    /// The database. The run makes tables of its own there, and drops them if all is well.
    #[arg(long, value_name = "URL", group = "database")]
    store: Option<String>,
    /// Starts this server with scripts/servers instead, so that faults can restart it.
    #[arg(long, group = "database", value_parser = ["postgres", "mariadb", "mysql"])]
    server: Option<String>,
    /// Simulates this many runs instead, from `--seed` on, in one process and in virtual time.
    #[arg(long, value_name = "RUNS", group = "database")]
    simulate: Option<u64>,
    /// Decides the orders and the faults. Only in a simulation does it decide how they interleave.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many orders to place. Their branches come on top.
    #[arg(long, default_value = "1000")]
    sagas: NonZero<u64>,
    /// How many faults to spread over the run.
    #[arg(long, default_value_t = 12)]
    faults: u64,
    /// Only these kinds of fault, and not all that the database allows.
    #[arg(long, value_delimiter = ',', value_name = "KINDS")]
    only: Vec<Fault>,
    /// How many processes run sagas.
    #[arg(long, default_value = "3")]
    nodes: NonZero<usize>,
    /// How many orders are open at once.
    #[arg(long, default_value = "1000")]
    in_flight: NonZero<usize>,
    /// Begins on this `node` program of an older release, and upgrades to this one half-way through.
    #[arg(long, value_name = "PROGRAM")]
    upgrade_from: Option<PathBuf>,
    /// The nodes' lease.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u64).range(100..=20_000))]
    lease_ms: u64,
}

#[tokio::main]
async fn main() -> ExitCode {
    saga_tests::cluster::serve_if_node().await;
    let args = Args::parse();
    // Dropping the run stops its nodes and its server.
    let outcome = match args.simulate {
        Some(runs) => Ok(simulation::run_all(&args, runs)),
        None => tokio::select! {
            outcome = run::run(&args) => outcome,
            _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
        },
    };
    match outcome {
        Ok(violations) if violations.is_empty() => {
            println!("no violation");
            ExitCode::SUCCESS
        }
        Ok(violations) => {
            violations.iter().take(20).for_each(|violation| println!("VIOLATION {violation}"));
            println!("{} violations", violations.len());
            ExitCode::from(1)
        }
        Err(error) => {
            eprintln!("chaos: {error:#}");
            ExitCode::from(2)
        }
    }
}
