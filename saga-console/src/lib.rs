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

mod action;
mod api;
mod auth;
mod bulk_retry;
mod changes;
mod console;
mod counts;
mod error;
mod flows;
mod format;
mod history;
mod middleware;
mod overview;
mod pages;
mod redact;
mod search;
mod webhook;

pub use crate::{
    auth::{Caller, random_token},
    console::{ConfigError, Console},
    webhook::{Callback, WebhookRequest, webhook},
};

/// What `cargo saga` shares with the console. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::{
        bulk_retry::{DEFAULT_RATE, retry_matching},
        changes::Changes,
        flows::{Capped, DEFAULT_QUIET, find_flows, flow_events, stalled_flows},
        format::{age, clip, waiting},
        search::{Found, Search, SearchError, lookup, parse_age, stored_saga},
    };
}
