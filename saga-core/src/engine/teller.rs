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

use super::{
    attempt::panic_message,
    journal::Journal,
    node::Node,
    settings::{DEFAULT_TIMEOUT, FOREVER},
};
use crate::{
    definition::{
        error::describe,
        listener::{AnyListener, RawNotice},
    },
    machine::instance::Instance,
    model::{failure::clip, ids::NodeId, news::Announcement},
};

/// A listener that lags by more notices than this reads their states from the store.
const STATES_IN_HAND: u32 = 32;

pub(super) struct Teller {
    /// Boxed, because a channel makes room for 32 at a time.
    queue: mpsc::UnboundedSender<Box<(RawNotice, Option<Bytes>)>>,
    fed: u32,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    progress: Mutex<Progress>,
    rested: Notify,
}

struct Progress {
    owner: NodeId,
    told: u32,
    error: Option<String>,
}

pub(super) fn raw_notice(saga: &Instance, announcement: &Announcement) -> RawNotice {
    let (saga_id, business_key) = (saga.id.clone(), saga.start.business_key.clone());
    RawNotice { saga_id, business_key, announcement: announcement.clone() }
}

impl Teller {
    pub fn spawn(
        node: Arc<Node>,
        listener: Arc<dyn AnyListener>,
        saga: &Instance,
        owner: NodeId,
    ) -> Self {
        let (queue, mut notices) = mpsc::unbounded_channel();
        let told = saga.notices.told();
        let progress = Mutex::new(Progress { owner, told, error: None });
        let shared = Arc::new(Shared { progress, rested: Notify::new() });
        let ours = shared.clone();
        let work = async move {
            while let Some((notice, state)) = notices.recv().await.map(|boxed: Box<_>| *boxed) {
                match tell(&node, &*listener, &ours, notice, state).await {
                    Ok(()) => ours.progress.lock().told += 1,
                    Err(error) => {
                        ours.progress.lock().error = Some(clip(error));
                        break;
                    }
                }
                if notices.is_empty() {
                    ours.rested.notify_one();
                }
            }
            ours.rested.notify_one();
        };
        let _task = AbortOnDropHandle::new(tokio::spawn(work.in_current_span()));
        Self { queue, fed: told, shared, _task }
    }

    /// Queues the committed notices that it has not had.
    pub fn feed(&mut self, journal: &Journal, owner: NodeId) {
        self.shared.progress.lock().owner = owner;
        let (saga, told) = (&journal.instance, self.told());
        for announcement in saga.notices.after(self.fed) {
            let close = announcement.sequence - told <= STATES_IN_HAND;
            let state = close.then(|| journal.states.get(announcement.state)).flatten();
            // After a failure nobody receives, and the driver starts over from `told`.
            let _ = self.queue.send(Box::new((raw_notice(saga, announcement), state)));
        }
        self.fed = saga.notices.issued();
    }

    pub fn told(&self) -> u32 {
        self.shared.progress.lock().told
    }

    /// If the listener failed, how far it had come, and its error.
    pub fn failure(&self) -> Option<(u32, String)> {
        let progress = self.shared.progress.lock();
        Some((progress.told, progress.error.clone()?))
    }

    /// Waits until it has caught up or failed.
    pub async fn rested(&self) {
        self.shared.rested.notified().await;
    }
}

async fn tell(
    node: &Node,
    listener: &dyn AnyListener,
    shared: &Shared,
    notice: RawNotice,
    state: Option<Bytes>,
) -> Result<(), String> {
    let state = match state {
        Some(state) => state,
        None => {
            let read = node.stored_state(notice.saga_id.clone(), notice.announcement.state);
            read.await.map_err(|error| error.to_string())?
        }
    };
    // Another node may be telling by now, and an old notice after its new ones would be out of order.
    while node.lease.current() != Some(shared.progress.lock().owner) {
        sleep(Duration::from_millis(50)).await;
    }
    let patience = node.settings.policy.timeout.unwrap_or(DEFAULT_TIMEOUT).min(FOREVER);
    match timeout(patience, AssertUnwindSafe(listener.tell(notice, state)).catch_unwind()).await {
        Ok(Ok(result)) => result.map_err(|error| describe(&*error)),
        Ok(Err(panic)) => Err(panic_message(&*panic).to_owned()),
        Err(_) => Err("the listener ran past its time-out".to_owned()),
    }
}
