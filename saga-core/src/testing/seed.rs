//! Makes an engine's ids, keys and jitter repeatable.

use std::marker::PhantomData;

use rand::{SeedableRng, rngs::StdRng};

use crate::model::random::SEEDED;

/// While this lives, engines on this thread draw everything from one seed.
///
/// With a paused clock on a single-threaded runtime, a run is then the same each time. Its keys and
/// tokens can be guessed, so it is only for tests.
#[derive(Debug)]
#[must_use]
pub struct SeededRandomness(PhantomData<*const ()>);

impl SeededRandomness {
    /// Begins to draw from `seed`.
    pub fn new(seed: u64) -> Self {
        SEEDED.set(Some(StdRng::seed_from_u64(seed)));
        Self(PhantomData)
    }
}

impl Drop for SeededRandomness {
    fn drop(&mut self) {
        SEEDED.set(None);
    }
}
