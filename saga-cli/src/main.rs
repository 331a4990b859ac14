//! `cargo saga`: scaffolding and operator commands.

use clap::{Parser, Subcommand};

/// Scaffolds sagas, and finds, reads and fixes stored ones.
#[derive(Parser)]
#[command(name = "cargo-saga", bin_name = "cargo saga", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

fn main() -> anyhow::Result<()> {
    // Cargo runs `cargo saga list` as `cargo-saga saga list`.
    let args = std::env::args_os().enumerate().filter(|(at, arg)| *at != 1 || arg != "saga");
    Cli::try_parse_from(args.map(|(_, arg)| arg)).map_or_else(|error| error.exit(), run)
}

fn run(cli: Cli) -> anyhow::Result<()> {
    match cli.command {}
}
