//! Gathers the overview: the sagas that need a person, the oldest running ones, the live nodes and
//! the counts.

use std::sync::Arc;

use saga_core::{
    operate::{Search, SearchPage},
    store::Lease,
};
use serde::Serialize;

use crate::{context::RequestContext, error::HttpError, shared::counts::Counts};

/// The `status` of a search for the sagas that are in progress.
pub(crate) const ACTIVE: &str = "RUNNING,COMPENSATING";
const NEEDS_PERSON_SHOWN: usize = 10;
const ACTIVE_SHOWN: usize = 5;

#[derive(Serialize)]
pub(crate) struct Overview {
    pub needs_person: SearchPage,
    pub oldest_running: SearchPage,
    pub nodes: Vec<Lease>,
    /// Absent while the first count is under way, or if the last one failed.
    pub counts: Option<Arc<Counts>>,
    pub counts_error: Option<String>,
}

impl Overview {
    pub async fn read(ctx: &RequestContext) -> Result<Self, HttpError> {
        let inspector = &ctx.inspector;
        let oldest = |status, limit| Search::default().status(status).oldest_first().limit(limit);
        let needs_person =
            inspector.search(&oldest(Search::NEEDS_PERSON, NEEDS_PERSON_SHOWN)).await?;
        let oldest_running = inspector.search(&oldest(ACTIVE, ACTIVE_SHOWN)).await?;
        let nodes = inspector.nodes().await?;
        let (counts, counts_error) = match ctx.counts.recent(inspector).await.transpose() {
            Ok(counts) => (counts, None),
            Err(error) => (None, Some(error.to_string())),
        };
        Ok(Self { needs_person, oldest_running, nodes, counts, counts_error })
    }
}
