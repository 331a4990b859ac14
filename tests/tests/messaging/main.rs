//! Participants and messages: the barrier, the outbox, remote steps, choreography and NATS.

mod barrier;
mod barrier_races;
mod callers;
mod dead_letters;
mod flows;
mod http;
mod nats;
mod outbox;
mod remote;
mod service;
mod shop;
mod start_in;
