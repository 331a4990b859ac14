//! The state of the whole store at a glance.

use std::sync::Arc;

use saga_core::store::Lease;
use serde::Serialize;

use crate::{
    counts::Counts,
    error::HttpError,
    middleware::RequestContext,
    search::{Found, NEEDS_PERSON, Search},
};

pub(crate) const ACTIVE: &str = "RUNNING,COMPENSATING";

#[derive(Serialize)]
pub(crate) struct Overview {
    pub needs_person: Found,
    pub oldest_running: Found,
    pub nodes: Vec<Lease>,
    /// Absent while the first count is under way, or if the last one failed.
    pub counts: Option<Arc<Counts>>,
    pub counts_error: Option<String>,
}

impl Overview {
    pub async fn read(ctx: &RequestContext) -> Result<Self, HttpError> {
        let inspector = &ctx.inspector;
        let needs_person = Search::oldest(NEEDS_PERSON, 10).run(inspector).await?;
        let oldest_running = Search::oldest(ACTIVE, 5).run(inspector).await?;
        let nodes = inspector.nodes().await?;
        let (counts, counts_error) = match ctx.counts.recent(inspector).await.transpose() {
            Ok(counts) => (counts, None),
            Err(error) => (None, Some(error.to_string())),
        };
        Ok(Self { needs_person, oldest_running, nodes, counts, counts_error })
    }
}
