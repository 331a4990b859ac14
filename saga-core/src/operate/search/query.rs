//! The conditions of a search, as text.

use serde::{Deserialize, Serialize};

/// Which sagas to find, in the words that a person types into a form, a URL or a command line.
///
/// Every condition that is not empty must hold. The conditions are checked when the search is run,
/// by [`Inspector::search`](crate::operate::Inspector::search). Code that has exact, typed values
/// can use a [`Filter`](crate::operate::Filter) instead.
///
/// ```
/// use saga_core::{Status, operate::Search};
///
/// let slow = Search::default().saga("PlaceOrder").status(Status::Running).older_than("15m");
/// let queue = Search::default().status(Search::NEEDS_PERSON).oldest_first().limit(10);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Search {
    /// An id or a business key, matched as by
    /// [`Inspector::lookup`](crate::operate::Inspector::lookup).
    /// If no saga has it, it is tried as the value of each indexed field. Its serialized name is `q`.
    #[serde(rename = "q", skip_serializing_if = "String::is_empty")]
    pub id_or_key: String,
    /// An indexed field and its value, such as `customer=c-17`. Its serialized name is `where`.
    #[serde(rename = "where", skip_serializing_if = "String::is_empty")]
    pub field: String,
    /// A saga's stored name. Letter case and separators do not matter:
    /// `PlaceOrder` finds `place-order`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub saga: String,
    /// Statuses separated by commas, any of which matches. One may be [`Search::NEEDS_PERSON`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub status: String,
    /// The step at which the saga last waited, stopped or changed hands, spelt as freely as `saga`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub step: String,
    /// A version, such as `2` or `v2`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The least time since the saga started, such as `90m`.
    /// See [`parse_age`](crate::operate::parse_age).
    #[serde(skip_serializing_if = "String::is_empty")]
    pub older_than: String,
    /// The greatest time since the saga started.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub newer_than: String,
    /// The id of the saga whose branches are wanted.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub root: String,
    /// `newest`, which is the default, or `oldest`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub order: String,
    /// The [`next`](crate::operate::SearchPage::next) of the previous page.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub after: String,
    /// The size of a page, from 1 to 1,000. The default is 50.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub limit: String,
}

macro_rules! setters {
    ($($field:ident),*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, value: impl ToString) -> Self {
            self.$field = value.to_string();
            self
        }
    )*};
}

impl Search {
    /// A [`status`](field@Self::status) for the queue that needs a person: the sagas that are
    /// stopped or held, those with a parked listener, a mismatch or an unanswered callback, and those that
    /// no live node can run.
    pub const NEEDS_PERSON: &str = "NEEDS_PERSON";

    setters!(id_or_key, field, saga, step, version, older_than, newer_than, root, after, limit);

    /// Adds to the statuses in [`status`](field@Self::status).
    #[must_use]
    pub fn status(mut self, status: impl ToString) -> Self {
        if !self.status.is_empty() {
            self.status.push(',');
        }
        self.status.push_str(&status.to_string());
        self
    }

    /// Sets [`order`](Self::order) to `oldest`.
    #[must_use]
    pub fn oldest_first(mut self) -> Self {
        self.order = "oldest".to_owned();
        self
    }
}
