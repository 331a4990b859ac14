//! What operators see and do: actions, the console, the webhook, retention and reconciliation.

mod access;
mod actions;
mod api;
mod browser;
mod retention;
mod search;
mod site;
mod telemetry;
mod webhook;
