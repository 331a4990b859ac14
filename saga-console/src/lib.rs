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

// Each module imports only from those on later lines of this list:
//
//   console, webhook     the public routers
//   middleware           authorization, error pages and security headers
//   pages, api           the HTML and JSON handlers
//   operations           what both kinds of handler read and do
//   context              what a handler knows about its request
//   shared               what all requests share
//   auth, error, format
mod api;
mod auth;
mod console;
mod context;
mod error;
mod format;
mod middleware;
mod operations;
mod pages;
mod shared;
mod webhook;

pub use crate::{
    auth::{Caller, random_token},
    console::{ConfigError, Console},
    webhook::{Callback, WebhookRequest, webhook},
};
