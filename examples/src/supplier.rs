//! A participant in memory, for the examples that are about something else.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use saga_core::StepKey;

/// Takes bookings by key, as a participant must: each key once, and none after its undo.
#[derive(Debug, Clone, Default)]
pub struct Supplier {
    /// `None` marks a key that is refused from now on.
    bookings: Arc<Mutex<BTreeMap<StepKey, Option<Booking>>>>,
    sold_out: Option<&'static str>,
}

#[derive(Debug, Clone)]
struct Booking {
    item: String,
    number: usize,
}

/// Why a [`Supplier`] will never take a booking.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// It has none of the item.
    #[error("SOLD_OUT")]
    SoldOut,
    /// The key was cancelled, or closed unused.
    #[error("KEY_CLOSED")]
    KeyClosed,
}

impl Supplier {
    /// A supplier that has everything but `item`.
    pub fn without(item: &'static str) -> Self {
        Self { sold_out: Some(item), ..Self::default() }
    }

    /// Books `item`, and returns the booking's number. A repeat gets the same number.
    pub async fn book(&self, key: &StepKey, item: &str) -> Result<usize, Refusal> {
        if self.sold_out == Some(item) {
            return Err(Refusal::SoldOut);
        }
        let mut bookings = self.bookings.lock();
        let new = Booking { item: item.to_owned(), number: bookings.len() + 1 };
        let booking = bookings.entry(key.clone()).or_insert(Some(new));
        booking.as_ref().map(|booking| booking.number).ok_or(Refusal::KeyClosed)
    }

    /// Cancels what was booked under `key`, if anything was.
    pub async fn cancel(&self, key: &StepKey) {
        self.bookings.lock().insert(key.clone(), None);
    }

    /// Whether `key` has a booking. If it has none, it never will.
    pub async fn confirm(&self, key: &StepKey) -> bool {
        self.bookings.lock().entry(key.clone()).or_default().is_some()
    }

    /// The items whose bookings stand, sorted.
    pub fn booked(&self) -> Vec<String> {
        let bookings = self.bookings.lock();
        let mut items: Vec<_> = bookings.values().flatten().map(|one| one.item.clone()).collect();
        items.sort();
        items
    }
}
