//! Choreographed flows, which have no orchestrator: their events, and a source to read them from.

use std::{error::Error, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{event::StoredEvent, ids::SagaId, time::Timestamp};

/// One event of a flow, and where it came from. Its JSON is the body of the event's message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FlowEvent {
    /// Unique, and the same on every redelivery.
    pub id: String,
    /// The kind of flow, such as `order`.
    pub flow: String,
    /// The id that all events of one flow share.
    pub saga_id: SagaId,
    /// The business key that the flow began with.
    pub business_key: String,
    /// The id of the event that led to this one. The first has none.
    pub cause: Option<String>,
    /// How many causes lie between it and the start of the flow.
    pub hops: u32,
    /// The service that published it.
    pub service: String,
    /// When, on that service's clock.
    pub at: Timestamp,
    /// Whether the flow is finished with it.
    pub ends_flow: bool,
    /// Its stored name and fields.
    pub event: StoredEvent,
}

impl FlowEvent {
    /// The first event of a new flow.
    pub fn first(flow: &str, business_key: &str, service: &str, event: StoredEvent) -> Self {
        Self {
            id: Uuid::now_v7().to_string(),
            flow: flow.to_owned(),
            saga_id: SagaId::generate(),
            business_key: business_key.to_owned(),
            cause: None,
            hops: 0,
            service: service.to_owned(),
            at: std::time::SystemTime::now().into(),
            ends_flow: false,
            event,
        }
    }

    /// An event that this one causes.
    pub fn next(&self, service: &str, event: StoredEvent) -> Self {
        Self {
            saga_id: self.saga_id.clone(),
            cause: Some(self.id.clone()),
            hops: self.hops.saturating_add(1),
            ..Self::first(&self.flow, &self.business_key, service, event)
        }
    }
}

/// Where one flow stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FlowSummary {
    /// The last event of its timeline, which also names the flow, its id and its business key.
    pub last: FlowEvent,
    /// When an event of it last reached the source.
    pub updated_at: Timestamp,
    /// Whether one of its events ended it.
    pub finished: bool,
}

impl FlowSummary {
    /// For implementations of [`FlowSource`].
    pub fn new(last: FlowEvent, updated_at: Timestamp, finished: bool) -> Self {
        Self { last, updated_at, finished }
    }
}

type Answer<T> = Result<Vec<T>, Box<dyn Error + Send + Sync>>;

/// Reads the flows that a projection has gathered.
#[async_trait]
pub trait FlowSource: Send + Sync + 'static {
    /// Up to `limit` flows that have this id or this business key, the latest first.
    async fn find(&self, id_or_business_key: &str, limit: usize) -> Answer<FlowSummary>;

    /// Up to `limit` events of one flow, each after its cause. Empty if there is no such flow.
    async fn timeline(&self, id: &SagaId, limit: usize) -> Answer<FlowEvent>;

    /// Up to `limit` unfinished flows with no event for `quiet_for`, the longest quiet first.
    async fn stalled(&self, quiet_for: Duration, limit: usize) -> Answer<FlowSummary>;
}
