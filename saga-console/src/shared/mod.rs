//! What all requests to one console share: its engine, its caches and its background bulk retry.
//!
//! Nothing here knows about a particular request.

pub(crate) mod bulk_retry;
pub(crate) mod counts;
mod graph_boxes;
pub(crate) mod graph_layout;

use saga_core::{
    Engine,
    operate::{FlowInspector, Inspector},
};

use self::{bulk_retry::BulkRetryRunner, counts::CountCache, graph_layout::LayoutCache};
use crate::auth::Authenticator;

pub(crate) struct Shared {
    pub engine: Engine,
    pub inspector: Inspector,
    pub auth: Authenticator,
    pub flows: Option<FlowInspector>,
    pub counts: CountCache,
    pub bulk_retry: BulkRetryRunner,
    pub layouts: LayoutCache,
}

impl Shared {
    pub fn new(engine: Engine, auth: Authenticator, flows: Option<FlowInspector>) -> Self {
        Self {
            inspector: engine.inspector(),
            engine,
            auth,
            flows,
            counts: CountCache::default(),
            bulk_retry: BulkRetryRunner::default(),
            layouts: LayoutCache::default(),
        }
    }
}
