//! `cargo saga new` and `cargo saga add`, which generate code.
//!
//! They create files, and never change one that already exists.

mod add;
mod crate_index;
mod database;
mod executor;
mod files;
mod kind;
mod name;
mod new;
mod package;
mod plan;
mod sdk;

use std::io::{self, Write};

use clap::Subcommand;
use saga_core::Printable;

#[derive(Subcommand)]
pub enum Command {
    /// Write a crate with a saga, its executors, an HTTP participant, a `main` and a fault sweep
    New(new::New),
    /// Write one executor into a crate, and print the lines that wire it in
    Add(add::Add),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let output = match self {
            Self::New(new) => new.run()?,
            Self::Add(add) => add.run()?,
        };
        Ok(output.lines().try_for_each(|line| writeln!(io::stdout(), "{}", Printable(line)))?)
    }
}
