//! Finds sagas from what a person typed.
//!
//! A [`Search`] holds its conditions as text. `parse` checks them and turns them into the store's
//! filters, and `run` has the [`Inspector`](super::Inspector) methods that read the matching sagas.

mod error;
mod parse;
mod query;
mod run;

pub(super) use self::parse::same_name;
pub use self::{
    error::SearchError,
    parse::parse_age,
    query::Search,
    run::{SearchPage, Selection},
};
