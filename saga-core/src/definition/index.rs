//! The fields that a saga can be found by.

use std::{
    collections::{BTreeSet, HashSet, VecDeque},
    sync::Arc,
};

/// The type of a field with `#[saga_state(index)]`: text, a whole number, a `Uuid`, or an `Option`, a
/// list or a set of those. Implement it for an id type of your own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an indexed field",
    label = "index text, a whole number, or an `Option` or a list of those",
    note = "for a type of your own, implement `saga_core::Indexable`"
)]
pub trait Indexable {
    /// Calls `add` with each value, as a person would type it into a search.
    fn index_values(&self, add: &mut dyn FnMut(&str));
}

macro_rules! displayed {
    ($($type:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Indexable for $type {
            fn index_values(&self, add: &mut dyn FnMut(&str)) {
                add(&self.to_string());
            }
        }
    )*};
}

displayed!(String Box<str> Arc<str> uuid::Uuid u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128);

macro_rules! collections {
    ($([$($parameter:ident)?] $type:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Indexable $(, $parameter)?> Indexable for $type {
            fn index_values(&self, add: &mut dyn FnMut(&str)) {
                self.iter().for_each(|item| item.index_values(add));
            }
        }
    )*};
}

collections!([] Option<T> [] Vec<T> [] VecDeque<T> [] BTreeSet<T> [S] HashSet<T, S>);
