//! The one source of chance, so that a simulation can make a run repeatable.

use rand::{
    Rng, RngExt,
    distr::{
        Distribution, StandardUniform,
        uniform::{SampleRange, SampleUniform},
    },
};
use uuid::Uuid;

#[cfg(feature = "testing")]
thread_local! {
    pub(crate) static SEEDED: std::cell::RefCell<Option<rand::rngs::StdRng>> =
        const { std::cell::RefCell::new(None) };
}

fn with_source<T>(draw: impl FnOnce(&mut dyn Rng) -> T) -> T {
    #[cfg(feature = "testing")]
    if SEEDED.with_borrow(Option::is_some) {
        return SEEDED.with_borrow_mut(|seeded| draw(seeded.as_mut().expect("it was just seen")));
    }
    draw(&mut rand::rng())
}

pub(crate) fn value<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    with_source(|source| source.random())
}

pub(crate) fn within<T: SampleUniform>(range: impl SampleRange<T>) -> T {
    with_source(|source| source.random_range(range))
}

/// An id that sorts by its time, except in a simulation.
pub(crate) fn timed_uuid() -> Uuid {
    #[cfg(feature = "testing")]
    if SEEDED.with_borrow(Option::is_some) {
        return Uuid::new_v8(value());
    }
    Uuid::now_v7()
}
