//! The engine's rules, through the public API, judged by what participants saw.

#[macro_use]
mod support;

mod blocking;
mod branches;
mod cancel;
mod capacity;
mod chains;
mod checkpoints;
mod compensation;
mod composition;
mod deploys;
mod doubt;
mod history;
mod keys;
mod limits;
mod listeners;
mod pausing;
mod pivots;
mod pressure;
mod purge_race;
mod quarantine;
mod reaching;
mod recovery;
mod retries;
mod shutdown;
mod stalls;
mod starting;
mod states;
mod timers;
mod versions;
