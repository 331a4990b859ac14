//! Choreography: services that react to each other's events, with no orchestrator.
//!
//! A flow is one run of such a process. `publish` puts its events in the outbox, `subscriber` hands
//! them to the application, and `projection` stores them for operators.

mod event;
pub(crate) mod projection;
mod publish;
mod subscriber;

pub use self::{event::Choreography, subscriber::Subscriber};
