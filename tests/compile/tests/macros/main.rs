//! The macros as an application meets them, under the strictest lints that one is likely to set.

#![deny(warnings, clippy::pedantic, unused_qualifications, unused_results, unreachable_pub)]
#![allow(clippy::unused_async_trait_impl, reason = "these executors call no participant")]

mod conditional;
mod generic;
mod hygiene;
mod long;
mod modules;
mod names;
mod rejected;

use saga_core::{Engine, MemoryStore, Outcome, Saga};

async fn run<S: Saga>(saga: S, state: S::State) -> Outcome<S> {
    let engine = Engine::builder(MemoryStore::new()).saga(saga).build().await.unwrap();
    engine.start::<S>("key", state).await.unwrap().wait().await.unwrap()
}
