//! What operators see and do: actions, the console, the webhook, retention and reconciliation.

mod access;
mod actions;
mod api;
mod branches;
mod browser;
mod encryption;
mod erase;
mod once;
mod retention;
mod search;
mod secrets;
mod site;
mod telemetry;
mod waiting;
mod webhook;
