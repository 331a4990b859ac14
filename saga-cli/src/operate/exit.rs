//! Prints the error that ended a command, and chooses the exit code for it.

use std::{io, process::ExitCode};

use saga_core::{Error, Printable, operate::SearchError};

pub const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 bad usage, 3 not found, \
    4 refused by the saga's rules, 5 database out of reach.";
const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const NOT_FOUND: u8 = 3;
const REFUSED: u8 = 4;
const UNREACHABLE: u8 = 5;

/// A mistake in the command's arguments. Whoever makes one escapes any stored text in its message.
#[derive(Debug, thiserror::Error)]
pub enum UserError {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Refused(String),
}

/// Prints the error, and returns its exit code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    // A closed pipe is no failure: the reader, such as `head`, has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    for line in format!("error: {error:#}").lines() {
        eprintln!("{}", Printable(line));
    }
    code(error).into()
}

fn code(error: &anyhow::Error) -> u8 {
    use saga_store_seaorm::Error as StoreError;
    if let Some(mistake) = error.downcast_ref::<UserError>() {
        match mistake {
            UserError::Usage(_) => BAD_USAGE,
            UserError::NotFound(_) => NOT_FOUND,
            UserError::Refused(_) => REFUSED,
        }
    } else if let Some(error) = error.downcast_ref::<SearchError>() {
        match error {
            SearchError::Engine(error) => engine_code(error),
            _ => BAD_USAGE,
        }
    } else if let Some(error) = error.downcast_ref::<StoreError>() {
        match error {
            StoreError::UnknownScheme | StoreError::InvalidOption(_) => BAD_USAGE,
            StoreError::Encryption(_) => FAILED,
            _ => UNREACHABLE,
        }
    } else {
        error.downcast_ref().map_or(FAILED, engine_code)
    }
}

fn engine_code(error: &Error) -> u8 {
    match error {
        Error::Empty(_) | Error::TooLarge { .. } => BAD_USAGE,
        Error::NotFound(_) | Error::NoSuchService { .. } => NOT_FOUND,
        Error::Refused(_) | Error::Erased(_) | Error::UnsafeErasure(_) => REFUSED,
        Error::Unavailable(_) | Error::Unconfirmed => UNREACHABLE,
        _ => FAILED,
    }
}
