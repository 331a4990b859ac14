//! `cargo saga`: scaffolding and operator commands.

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
    let args = std::env::args_os().enumerate().filter(|(at, arg)| *at != 1 || arg != "saga");
    let ran = match Cli::parse_from(args.map(|(_, arg)| arg)).command {
        Command::Scaffold(command) => command.run(),
        Command::Operate(command) => command.run(),
    };
    ran.map_or_else(|error| operate::report(&error), |()| ExitCode::SUCCESS)
}
