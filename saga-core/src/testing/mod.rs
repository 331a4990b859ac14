//! The test kit: the real engine on the in-memory store, with every wait skipped.
//!
//! - [`Sweep`] tries every [`Fault`] at every step and compensation, and checks your invariant.
//! - [`SagaTest`] runs one scenario: forced outcomes, callbacks, crashes and time passing.
//! - [`Handles`] calls one executor with no engine.
//!
//! Use them under `#[tokio::test]`, which runs on one thread. The clock runs while an executor or a
//! listener does, so participants may use real databases and sockets, and it jumps over backoff,
//! sleeps and pauses. Under `#[tokio::test(start_paused = true)]` it never runs, so that a
//! participant's own `sleep` is skipped too. [`SagaTest::virtual_time`] does that for one executor.

mod calls;
mod clock;
mod coverage;
mod evaluate;
mod fault;
mod handles;
mod harness;
mod injector;
mod pause;
mod report;
mod requests;
mod saga_test;
mod seed;
mod snapshot;
mod sweep;

pub use self::{
    fault::Fault,
    handles::Handles,
    pause::Pause,
    report::{Finding, SweepReport},
    requests::fault_for_request,
    saga_test::SagaTest,
    seed::SeededRandomness,
    sweep::Sweep,
};
