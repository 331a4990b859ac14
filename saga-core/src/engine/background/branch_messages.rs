//! Delivers the messages between sagas and their branches.
//!
//! A message is queued in the commit that causes it, and deleted in the one that records it. All
//! that wait for one saga become one entry, so ten thousand branches do not contend for their parent.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::mpsc, time::timeout};

use crate::{
    engine::{append, error::Error, node::Node},
    model::{
        entry::{BranchMessage, Change},
        ids::SagaId,
        json,
    },
    store::{EncryptionError, QueuedBranchMessage},
};

const PAGE: usize = 1024;
/// How long the next page waits for a saga that is slow to take its messages.
const SLOW: Duration = Duration::from_millis(250);

/// Delivers what this node queues. If it `polls`, it also looks as it starts and at each heartbeat,
/// for messages whose sender died.
pub(crate) async fn run(node: Arc<Node>, polls: bool) {
    let outage = node.outages.add();
    let deliveries = Arc::new(Deliveries { node: node.clone(), running: Mutex::default() });
    let queued = &node.wakeups.branch_messages;
    if polls {
        queued.notify_one();
    }
    loop {
        if polls {
            drop(timeout(node.settings.heartbeat(), queued.notified()).await);
        } else {
            queued.notified().await;
        }
        let mut after = Some(0);
        while let Some(from) = after {
            let page = node.retry(&outage, || node.store.branch_messages(from, PAGE)).await;
            after = page.get(PAGE - 1).map(|last| last.id);
            let mut by_saga = BTreeMap::<_, Vec<_>>::new();
            for message in page {
                by_saga.entry(message.saga_id.clone()).or_default().push(message);
            }
            deliveries.run_all(by_saga).await;
        }
    }
}

struct Deliveries {
    node: Arc<Node>,
    /// The sagas that one is running for, and whether a later page has had to skip them.
    running: Mutex<BTreeMap<SagaId, bool>>,
}

impl Deliveries {
    async fn run_all(self: &Arc<Self>, by_saga: BTreeMap<SagaId, Vec<QueuedBranchMessage>>) {
        // The channel closes once every delivery has dropped its sender.
        let (unfinished, mut finished) = mpsc::channel::<()>(1);
        for (id, messages) in by_saga {
            let mut running = self.running.lock();
            if *running.entry(id.clone()).and_modify(|skipped| *skipped = true).or_default() {
                continue;
            }
            let (this, unfinished) = (self.clone(), unfinished.clone());
            self.node.tasks.spawn_background(async move {
                deliver(&this.node, &id, &messages).await;
                if this.running.lock().remove(&id) == Some(true) {
                    this.node.wakeups.branch_messages.notify_one();
                }
                drop(unfinished);
            });
        }
        drop(unfinished);
        drop(timeout(SLOW, finished.recv()).await);
    }
}

async fn deliver(node: &Arc<Node>, id: &SagaId, stored: &[QueuedBranchMessage]) {
    let parse = |one: &QueuedBranchMessage| match json::decode::<BranchMessage>(&one.body) {
        Ok(message) => Some((one.clone(), message)),
        // It waits for a node that has its key.
        Err(_) if one.undecrypted.as_ref().is_some_and(EncryptionError::lacks_key) => None,
        Err(error) => {
            let error = one.undecrypted.as_ref().map_or(error.to_string(), ToString::to_string);
            tracing::error!(saga.id = %id, row = one.id, %error, "a branch message is damaged");
            None
        }
    };
    let (rows, messages): (Vec<_>, Vec<_>) = stored.iter().filter_map(parse).unzip();
    if rows.is_empty() {
        return;
    }
    // Even repeats get an entry. Its predecessor proves that the journal which had them is not lost.
    let appended = append::append_consuming(node, id, &rows, |saga| {
        let new: Vec<_> = messages.iter().filter(|one| saga.is_new_message(one)).cloned().collect();
        Ok((Some(Change::BranchMessages(new)), ()))
    });
    let delivered = match appended.await {
        Err(Error::NotFound(_) | Error::Erased(_)) => append::consume(node, id, &rows).await,
        other => other,
    };
    match delivered {
        Ok(()) => {}
        Err(Error::Contended) => node.wakeups.branch_messages.notify_one(),
        Err(error) => {
            tracing::warn!(saga.id = %id, %error, "branch messages stay queued for the next poll");
        }
    }
}
