//! Calls one saga's listener, in a task of its own so that the saga never waits for it.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::call::panic_message;
use crate::{
    definition::{
        error::describe,
        listener::{AnyListener, RawNotice},
    },
    engine::{error::Error, journal::Journal, node::Node},
    machine::instance::Instance,
    model::{
        Seq,
        failure::clip,
        ids::{GraphId, NodeId},
        notice::IssuedNotice,
    },
};

/// A listener that lags by more notices than this reads their states from the store.
const MAX_QUEUED_STATES: u32 = 32;

pub(super) struct ListenerTask {
    /// Boxed, because a channel makes room for 32 at a time.
    queue: mpsc::UnboundedSender<Box<Queued>>,
    /// The sequence number of the last notice in the queue.
    fed: u32,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Queued {
    notice: RawNotice,
    state: Option<Bytes>,
    /// The saga's graph, if another build may have written the state or the event.
    check_as: Option<GraphId>,
}

#[derive(Clone)]
pub(super) enum Undelivered {
    Failed(String),
    /// The listener was not called, since it would not see all of the notice.
    Unreadable(String),
}

struct Shared {
    progress: Mutex<Progress>,
    caught_up: Notify,
}

struct Progress {
    owner: NodeId,
    delivered: u32,
    error: Option<Undelivered>,
}

pub(crate) fn raw_notice(saga: &Instance, issued: &IssuedNotice) -> RawNotice {
    let saga_id = saga.id.clone();
    let business_key = saga.start.business_key.clone();
    RawNotice { saga_id, business_key, issued: issued.clone() }
}

impl ListenerTask {
    pub fn spawn(
        node: Arc<Node>,
        listener: Arc<dyn AnyListener>,
        saga: &Instance,
        owner: NodeId,
    ) -> Self {
        let (queue, mut notices) = mpsc::unbounded_channel();
        let delivered = saga.notices.delivered();
        let progress = Mutex::new(Progress { owner, delivered, error: None });
        let shared = Arc::new(Shared { progress, caught_up: Notify::new() });
        let task_shared = shared.clone();
        let work = async move {
            while let Some(queued) = notices.recv().await.map(|boxed: Box<_>| *boxed) {
                match deliver(&node, &*listener, &task_shared, queued).await {
                    Ok(()) => task_shared.progress.lock().delivered += 1,
                    Err(error) => {
                        task_shared.progress.lock().error = Some(error);
                        break;
                    }
                }
                if notices.is_empty() {
                    task_shared.caught_up.notify_one();
                }
            }
            task_shared.caught_up.notify_one();
        };
        let _task = AbortOnDropHandle::new(tokio::spawn(work.in_current_span()));
        Self { queue, fed: delivered, shared, _task }
    }

    /// Queues the committed notices that it has not had.
    pub fn feed(&mut self, journal: &Journal, owner: NodeId, first_own_entry: Seq) {
        self.shared.progress.lock().owner = owner;
        let saga = &journal.instance;
        let delivered = self.delivered();
        for issued in saga.notices.after(self.fed) {
            let is_near = issued.sequence - delivered <= MAX_QUEUED_STATES;
            let state = is_near.then(|| journal.states.get(issued.state)).flatten();
            let check_as = (issued.state < first_own_entry).then_some(saga.graph_id);
            // This fails once the listener has. The driver then starts again from `delivered`.
            let _ = self.queue.send(Box::new(Queued {
                notice: raw_notice(saga, issued),
                state,
                check_as,
            }));
        }
        self.fed = saga.notices.issued();
    }

    pub fn delivered(&self) -> u32 {
        self.shared.progress.lock().delivered
    }

    /// If the listener failed, how far it had come, and its error.
    pub fn failure(&self) -> Option<(u32, Undelivered)> {
        let progress = self.shared.progress.lock();
        Some((progress.delivered, progress.error.clone()?))
    }

    /// Waits until it has caught up or failed.
    pub async fn caught_up(&self) {
        self.shared.caught_up.notified().await;
    }
}

async fn deliver(
    node: &Node,
    listener: &dyn AnyListener,
    shared: &Shared,
    Queued { notice, state, check_as }: Queued,
) -> Result<(), Undelivered> {
    let failed = |error| Undelivered::Failed(clip(error));
    let state = match state {
        Some(state) => state,
        None => {
            let read = node.journals.stored_state(notice.saga_id.clone(), notice.issued.state);
            read.await.map_err(|error| match error {
                Error::Encryption { cause, .. } => {
                    Undelivered::Unreadable(format!("its state: {cause}"))
                }
                error => failed(error.to_string()),
            })?
        }
    };
    if let Some(definition) = check_as.and_then(|graph| node.catalog.definition(graph)) {
        definition.check_notice(&notice.issued, &state).map_err(Undelivered::Unreadable)?;
    }
    // Without the lease, another node may be delivering later notices, which this one must not follow.
    while node.lease.current() != Some(shared.progress.lock().owner) {
        sleep(Duration::from_millis(50)).await;
    }
    let limit = node.settings.timeout_under(Default::default());
    match timeout(limit, AssertUnwindSafe(listener.deliver(notice, state)).catch_unwind()).await {
        Ok(Ok(result)) => result.map_err(|error| describe(&*error)),
        Ok(Err(panic)) => Err(panic_message(&*panic).to_owned()),
        Err(_) => Err("the listener ran past its time-out".to_owned()),
    }
    .map_err(failed)
}
