//! Errors, and the exit codes that tell them apart.

use std::{io, process::ExitCode};

use saga_console::__private::SearchError;
use saga_core::{Error, Printable};

pub const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 bad usage, 3 not found, \
    4 refused by the saga's rules, 5 database out of reach.";

/// What is wrong with what was typed. Stored text in it has been made printable.
#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    NotFound(String),
}

/// Prints the error, and returns its exit code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    // The reader has all it wants, as with `| head`.
    if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    for line in format!("error: {error:#}").lines() {
        eprintln!("{}", Printable(line));
    }
    code(error).into()
}

fn code(error: &anyhow::Error) -> u8 {
    use saga_store_seaorm::Error as Store;
    let of_engine = |error: &Error| match error {
        Error::Empty(_) => 2,
        Error::NotFound(_) => 3,
        Error::Refused(_) => 4,
        Error::Unavailable(_) | Error::Unconfirmed => 5,
        _ => 1,
    };
    match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
        (Some(Mistake::Usage(_)), ..) | (_, Some(SearchError::Invalid { .. }), _) => 2,
        (Some(Mistake::NotFound(_)), ..) => 3,
        (_, Some(SearchError::Engine(error)), _) => of_engine(error),
        (.., Some(Store::UnknownScheme | Store::InvalidOption(_))) => 2,
        (.., Some(_)) => 5,
        _ => error.downcast_ref().map_or(1, of_engine),
    }
}
