//! A participant in memory, for the examples that are about something else.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use saga_core::{ErrorClass, StepKey};

/// Takes bookings by key, as a participant must: each key once, and none after its undo.
#[derive(Debug, Clone, Default)]
pub struct Supplier {
    /// `None` marks a key that is refused from now on.
    bookings: Arc<Mutex<BTreeMap<StepKey, Option<Booking>>>>,
    sold_out: Option<&'static str>,
    /// What goes wrong with the next calls, the last first.
    faults: Arc<Mutex<Vec<SupplierError>>>,
}

#[derive(Debug, Clone)]
struct Booking {
    item: String,
    number: usize,
}

/// Why a [`Supplier`] has not confirmed a booking.
#[derive(Debug, thiserror::Error)]
pub enum SupplierError {
    /// It has none of the item.
    #[error("SOLD_OUT")]
    SoldOut,
    /// The key was cancelled, or closed unused.
    #[error("KEY_CLOSED")]
    KeyClosed,
    /// It did not take the request.
    #[error("the supplier is busy")]
    Busy,
    /// The request went out, and nothing came back.
    #[error("the supplier did not answer")]
    NoAnswer,
}

impl SupplierError {
    /// Only a refusal is fatal. If a lost answer were, the saga would turn back and leave the booking.
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::SoldOut | Self::KeyClosed => ErrorClass::Fatal,
            Self::Busy => ErrorClass::Retryable,
            Self::NoAnswer => ErrorClass::Unknown,
        }
    }
}

impl Supplier {
    /// A supplier that has everything but `item`.
    pub fn without(item: &'static str) -> Self {
        Self { sold_out: Some(item), ..Self::default() }
    }

    /// A supplier that is busy at the first call, and whose answer to the second is lost.
    pub fn flaky() -> Self {
        let faults = vec![SupplierError::NoAnswer, SupplierError::Busy];
        Self { faults: Arc::new(Mutex::new(faults)), ..Self::default() }
    }

    /// Books `item`, and returns the booking's number. A repeat gets the same number.
    pub async fn book(&self, key: &StepKey, item: &str) -> Result<usize, SupplierError> {
        let fault = self.faults.lock().pop();
        if self.sold_out == Some(item) {
            return Err(SupplierError::SoldOut);
        } else if let Some(SupplierError::Busy) = fault {
            return Err(SupplierError::Busy);
        }
        let mut bookings = self.bookings.lock();
        let new = Booking { item: item.to_owned(), number: bookings.len() + 1 };
        let booking = bookings.entry(key.clone()).or_insert(Some(new));
        let number = booking.as_ref().ok_or(SupplierError::KeyClosed)?.number;
        fault.map_or(Ok(number), Err)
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
