//! `cargo saga`: the commands in `scaffold` write code, and those in `operate` work on a database.

mod operate;
mod scaffold;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Scaffolds sagas, and finds, reads and fixes stored ones.
#[derive(Parser)]
#[command(name = "cargo-saga", bin_name = "cargo saga", version, after_help = operate::EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Scaffold(Box<scaffold::Command>),
    #[command(flatten)]
    Operate(Box<operate::Command>),
}

fn main() -> ExitCode {
    // Cargo runs `cargo saga list` as `cargo-saga saga list`.
    let mut args: Vec<_> = std::env::args_os().collect();
    if args.get(1).is_some_and(|arg| arg == "saga") {
        args.remove(1);
    }
    let result = match Cli::parse_from(args).command {
        Command::Scaffold(command) => command.run(),
        Command::Operate(command) => command.run(),
    };
    result.map_or_else(|error| operate::report(&error), |()| ExitCode::SUCCESS)
}
