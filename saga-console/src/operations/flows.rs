//! Reads choreographed flows for a caller, and hides the fields of their events from viewers.

use std::time::Duration;

use axum::http::StatusCode;
use saga_core::{
    BoxError, SagaId, StoredEvent,
    operate::{FlowEvent, FlowSource, FlowSummary},
};
use serde::{Deserialize, Serialize};

use crate::{context::RequestContext, error::HttpError, search::parse_age};

/// How long an unfinished flow may be quiet before it counts as stalled, unless a search says.
pub const DEFAULT_QUIET: &str = "15m";
const MAX_FLOWS: usize = 200;
const MAX_EVENTS: usize = 1000;

/// The flows with a business key or id or, without one, those that have stalled.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FlowSearch {
    pub q: String,
    pub quiet_for: String,
}

/// The start of a list that may be longer.
#[derive(Serialize)]
pub struct Capped<T> {
    /// The first items.
    pub items: Vec<T>,
    /// Whether there are more.
    pub more: bool,
}

impl<T> Capped<T> {
    fn of(mut items: Vec<T>, limit: usize) -> Self {
        let more = items.len() > limit;
        items.truncate(limit);
        Self { items, more }
    }
}

/// The flows with this id or business key. Stray spaces are dropped only if no key has them.
pub async fn find_flows(
    source: &dyn FlowSource,
    text: &str,
) -> Result<Capped<FlowSummary>, BoxError> {
    let mut found = source.find(text, MAX_FLOWS + 1).await?;
    if found.is_empty() && text != text.trim() {
        found = source.find(text.trim(), MAX_FLOWS + 1).await?;
    }
    Ok(Capped::of(found, MAX_FLOWS))
}

/// The unfinished flows with no event for `quiet_for`, the longest quiet first.
pub async fn stalled_flows(
    source: &dyn FlowSource,
    quiet_for: Duration,
) -> Result<Capped<FlowSummary>, BoxError> {
    Ok(Capped::of(source.stalled(quiet_for, MAX_FLOWS + 1).await?, MAX_FLOWS))
}

/// The events of one flow, each after its cause.
pub async fn flow_events(
    source: &dyn FlowSource,
    id: &SagaId,
) -> Result<Capped<FlowEvent>, BoxError> {
    Ok(Capped::of(source.timeline(id, MAX_EVENTS + 1).await?, MAX_EVENTS))
}

impl FlowSearch {
    pub fn quiet_for(&self) -> &str {
        if self.quiet_for.trim().is_empty() { DEFAULT_QUIET } else { &self.quiet_for }
    }

    pub async fn run(&self, ctx: &RequestContext) -> Result<Capped<FlowSummary>, HttpError> {
        let found = if self.q.is_empty() {
            stalled_flows(source(ctx)?, parse_age(self.quiet_for())?).await
        } else {
            find_flows(source(ctx)?, &self.q).await
        };
        let mut found = found.map_err(unavailable)?;
        found.items.iter_mut().for_each(|flow| redact_event(ctx, &mut flow.last));
        Ok(found)
    }
}

#[derive(Serialize)]
pub(crate) struct Flow {
    pub summary: FlowSummary,
    pub events: Capped<FlowEvent>,
}

impl Flow {
    pub async fn read(ctx: &RequestContext, id: &SagaId) -> Result<Self, HttpError> {
        let found = FlowSearch { q: id.to_string(), ..FlowSearch::default() }.run(ctx).await?;
        let missing = || HttpError::new(StatusCode::NOT_FOUND, format!("there is no flow {id}"));
        let summary = found.items.into_iter().find(|flow| flow.last.saga_id == *id);
        let mut events = flow_events(source(ctx)?, id).await.map_err(unavailable)?;
        events.items.iter_mut().for_each(|event| redact_event(ctx, event));
        Ok(Self { summary: summary.ok_or_else(missing)?, events })
    }
}

fn source(ctx: &RequestContext) -> Result<&dyn FlowSource, HttpError> {
    let missing = || HttpError::new(StatusCode::NOT_FOUND, "this console was given no `flows`");
    ctx.flows.as_deref().ok_or_else(missing)
}

fn unavailable(error: BoxError) -> HttpError {
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, error)
}

/// An event has no way to mark a field as secret, so a viewer sees none of its fields.
fn redact_event(ctx: &RequestContext, record: &mut FlowEvent) {
    if !ctx.may_act() {
        record.event = StoredEvent::new(record.event.name(), None);
    }
}
