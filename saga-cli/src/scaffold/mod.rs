//! The commands that write code. They create files, and never change one that was there.

mod add;
mod executor;
mod files;
mod kind;
mod name;
mod new;
mod package;
mod plan;
mod sdk;
mod survey;

use std::io::{self, Write};

use clap::Subcommand;
use saga_core::Printable;

#[derive(Subcommand)]
pub enum Command {
    /// Write a crate with a saga, its executors, a `main` on SQLite and a fault sweep
    New(new::New),
    /// Write one executor into a crate, and print the lines that wire it in
    Add(add::Add),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let told = match self {
            Self::New(new) => new.run()?,
            Self::Add(add) => add.run()?,
        };
        Ok(told.lines().try_for_each(|line| writeln!(io::stdout(), "{}", Printable(line)))?)
    }
}
