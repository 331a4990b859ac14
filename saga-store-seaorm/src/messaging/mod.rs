//! Connects a service to a broker: a relay sends its outbox, and consumers call its handlers.
//!
//! `builder` makes a route for each handler and starts a `consumer` for each route. The handlers
//! are `participant` (requests of remote steps), `replies` (the answers to them), and those of
//! choreography in `crate::flow`.

mod builder;
mod consumer;
pub(crate) mod error;
pub(crate) mod handler;
pub(crate) mod metrics;
mod participant;
mod relay;
pub(crate) mod replies;
mod service;

pub use self::{builder::MessagingBuilder, participant::Participant, service::Messaging};
