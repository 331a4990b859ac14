//! Reads choreographed flows from a [`FlowSource`], in lists of a size that a person can read.

use std::{fmt, time::Duration};

use serde::Serialize;

use crate::model::event::StoredEvent;
use crate::{
    definition::error::BoxError,
    model::{
        flow::{FlowEvent, FlowSource, FlowSummary},
        ids::SagaId,
    },
};

const MAX_FLOWS: usize = 200;
const MAX_EVENTS: usize = 1000;

/// Finds and reads choreographed flows, as an [`Inspector`](super::Inspector) does sagas.
pub struct FlowInspector {
    source: Box<dyn FlowSource>,
}

/// The start of a list that may be longer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Capped<T> {
    /// The first items.
    pub items: Vec<T>,
    /// Whether there are more.
    pub more: bool,
}

impl FlowInspector {
    /// The console's and the command line's default for [`stalled`](Self::stalled).
    pub const DEFAULT_QUIET_FOR: Duration = Duration::from_secs(15 * 60);

    /// Reads the flows of `source`, such as `SeaOrmStore::flows`.
    pub fn new(source: impl FlowSource) -> Self {
        Self { source: Box::new(source) }
    }

    /// Up to 200 flows that have `text` as their id or business key, the latest first.
    ///
    /// The text is tried without the spaces around it only if nothing matches it exactly.
    pub async fn lookup(&self, text: &str) -> Result<Capped<FlowSummary>, BoxError> {
        let mut found = self.source.find(text, MAX_FLOWS + 1).await?;
        if found.is_empty() && text != text.trim() {
            found = self.source.find(text.trim(), MAX_FLOWS + 1).await?;
        }
        Ok(summaries(found))
    }

    /// Up to 200 unfinished flows that have had no event for `quiet_for`, the longest quiet first.
    pub async fn stalled(&self, quiet_for: Duration) -> Result<Capped<FlowSummary>, BoxError> {
        Ok(summaries(self.source.stalled(quiet_for, MAX_FLOWS + 1).await?))
    }

    /// Up to 1,000 events of one flow, each after its cause. Empty if there is no such flow.
    pub async fn events(&self, id: &SagaId) -> Result<Capped<FlowEvent>, BoxError> {
        Ok(Capped::new(self.source.timeline(id, MAX_EVENTS + 1).await?, MAX_EVENTS))
    }
}

/// A last event is given without its fields, since only the earlier events could say which are secrets.
fn summaries(mut flows: Vec<FlowSummary>) -> Capped<FlowSummary> {
    flows
        .iter_mut()
        .for_each(|flow| flow.last.event = StoredEvent::new(flow.last.event.name(), None));
    Capped::new(flows, MAX_FLOWS)
}

impl<T> Capped<T> {
    /// The caller reads one item more than `limit`, which shows whether there are more.
    fn new(mut items: Vec<T>, limit: usize) -> Self {
        let more = items.len() > limit;
        items.truncate(limit);
        Self { items, more }
    }
}

impl fmt::Debug for FlowInspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlowInspector").finish_non_exhaustive()
    }
}
