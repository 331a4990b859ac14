//! The filter that applications list sagas by, and the [`Query`] that a store gets for it.

use super::query::{Condition, Query, Stranded};
use crate::model::{ids::SagaId, label, status::Status, time::Timestamp};

/// Which sagas to list. Every condition that is set must hold; the default lists the newest 50.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// The saga's id.
    pub id: Option<SagaId>,
    /// For branches, the saga at the top of their tree.
    pub root: Option<SagaId>,
    /// Its business key, byte for byte. This finds no branches.
    pub business_key: Option<String>,
    /// The name of an indexed field, and one of its values, byte for byte.
    pub field: Option<(String, String)>,
    /// Its stored name.
    pub saga: Option<String>,
    /// Its version.
    pub version: Option<u32>,
    /// Any of these statuses. Empty means all.
    pub statuses: Vec<Status>,
    /// The step at which it last waited, stopped or changed hands. A finished saga is at no step.
    pub step: Option<String>,
    /// Started before this moment.
    pub created_before: Option<Timestamp>,
    /// Started at or after this moment.
    pub created_after: Option<Timestamp>,
    /// Only sagas with a parked listener, a reconciliation mismatch, or a callback that no step took.
    pub flagged: bool,
    /// Lists the oldest first, not the newest.
    pub oldest_first: bool,
    /// The next page: the start time and id of the last saga on the page before.
    pub after: Option<(Timestamp, SagaId)>,
    /// The size of a page.
    pub limit: usize,
    /// It depends on which nodes are live, so only a search sets it.
    pub(crate) stranded: Option<Stranded>,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            id: None,
            root: None,
            business_key: None,
            field: None,
            saga: None,
            version: None,
            statuses: Vec::new(),
            step: None,
            created_before: None,
            created_after: None,
            flagged: false,
            oldest_first: false,
            after: None,
            limit: 50,
            stranded: None,
        }
    }
}

macro_rules! setters {
    ($($field:ident: $type:ty),*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, value: impl Into<$type>) -> Self {
            self.$field = Some(value.into());
            self
        }
    )*};
}

impl Filter {
    setters!(id: SagaId, root: SagaId, business_key: String, saga: String, step: String, created_before: Timestamp, created_after: Timestamp);

    /// The sagas whose state has `value` in the field `name`, which has `#[saga_state(index)]`.
    #[must_use]
    pub fn field(name: impl Into<String>, value: impl ToString) -> Self {
        Self { field: Some((name.into(), value.to_string())), ..Self::default() }
    }

    /// Sets [`version`](field@Self::version).
    #[must_use]
    pub fn version(mut self, version: u32) -> Self {
        self.version = Some(version);
        self
    }

    /// Adds one of the [`statuses`](Self::statuses).
    #[must_use]
    pub fn status(mut self, status: Status) -> Self {
        self.statuses.push(status);
        self
    }

    /// Sets [`limit`](field@Self::limit).
    #[must_use]
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }
}

impl From<&Filter> for Query {
    fn from(filter: &Filter) -> Self {
        // Every field is named, so that a new one does not compile until it has a condition.
        let Filter {
            id,
            root,
            business_key,
            field,
            saga,
            version,
            statuses,
            step,
            created_before,
            created_after,
            flagged,
            oldest_first,
            after,
            limit,
            stranded,
        } = filter.clone();
        let conditions = [
            id.map(Condition::Id),
            root.map(Condition::Root),
            business_key.map(Condition::BusinessKey),
            field.map(|(name, value)| Condition::Label(label::field_term(&name, &value))),
            saga.map(Condition::Name),
            version.map(Condition::Version),
            (!statuses.is_empty()).then_some(Condition::Status(statuses)),
            step.map(Condition::Step),
            created_before.map(Condition::CreatedBefore),
            created_after.map(Condition::CreatedFrom),
            flagged.then_some(Condition::Flagged),
            stranded.map(Condition::Stranded),
        ];
        Self { conditions: conditions.into_iter().flatten().collect(), oldest_first, after, limit }
    }
}
