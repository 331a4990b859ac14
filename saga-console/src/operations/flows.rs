//! Reads choreographed flows for a caller, and hides the fields of their events from viewers.

use axum::http::StatusCode;
use saga_core::{
    BoxError, SagaId, StoredEvent,
    operate::{Capped, FlowEvent, FlowInspector, FlowSummary, format::age, parse_age},
};
use serde::{Deserialize, Serialize};

use crate::{context::RequestContext, error::HttpError};

/// The flows with a business key or id or, without one, those that have stalled.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FlowSearch {
    pub q: String,
    pub quiet_for: String,
}

impl FlowSearch {
    pub fn quiet_for(&self) -> String {
        if self.quiet_for.trim().is_empty() {
            age(FlowInspector::DEFAULT_QUIET_FOR)
        } else {
            self.quiet_for.clone()
        }
    }

    pub async fn run(&self, ctx: &RequestContext) -> Result<Capped<FlowSummary>, HttpError> {
        let found = if self.q.is_empty() {
            inspector(ctx)?.stalled(parse_age(&self.quiet_for())?).await
        } else {
            inspector(ctx)?.lookup(&self.q).await
        };
        found.map_err(unavailable)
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
        let mut events = inspector(ctx)?.events(id).await.map_err(unavailable)?;
        // The service that published an event may mark no secrets, so a viewer sees none of its fields.
        if !ctx.may_act() {
            events
                .items
                .iter_mut()
                .for_each(|it| it.event = StoredEvent::new(it.event.name(), None));
        }
        ctx.inspector.hide_secrets(&mut events.items).await?;
        Ok(Self { summary: summary.ok_or_else(missing)?, events })
    }
}

fn inspector(ctx: &RequestContext) -> Result<&FlowInspector, HttpError> {
    let missing = || HttpError::new(StatusCode::NOT_FOUND, "this console was given no `flows`");
    ctx.flows.as_ref().ok_or_else(missing)
}

fn unavailable(error: BoxError) -> HttpError {
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, error)
}
