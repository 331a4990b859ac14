//! Operator pages, a JSON API and a webhook for sagas, as axum routers.
//!
//! ```
//! use saga_console::{Caller, Console};
//!
//! # fn mount(engine: &saga_core::Engine, token: &str) -> Result<(), saga_console::ConfigError> {
//! let console = Console::new(engine).token(Caller::operator("ana"), token).router()?;
//! let app: axum::Router = axum::Router::new().nest_service("/sagas", console);
//! # Ok(())
//! # }
//! ```
//!
//! The console reads the stored graphs, so its engine needs none of the sagas' code.

mod access;
mod action;
mod api;
mod bulk;
mod censor;
mod changes;
mod console;
mod flows;
mod guard;
mod history;
mod overview;
mod pages;
mod problem;
mod search;
mod tally;
mod webhook;
mod words;

pub use crate::{
    access::{Caller, random_token},
    console::{ConfigError, Console},
    webhook::{Callback, WebhookRequest, webhook},
};

/// What `cargo saga` shares with the console. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::{
        bulk::{DEFAULT_RATE, retry_matching},
        changes::Changes,
        flows::{Capped, DEFAULT_QUIET, find_flows, flow_events, stalled_flows},
        search::{Found, Search, SearchError, lookup, parse_age, stored_saga},
        words::{age, clip, waiting},
    };
}
