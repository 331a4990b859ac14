//! Gives a free lock to the saga that has waited for it longest.
//!
//! Whoever joins or leaves a lock's queue has it looked at after the commit. Of a saga that joins and
//! one that releases at the same moment, one is therefore sure to see the other.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::{
    abandoned_places::delete_if_abandoned,
    unreadable::{Found, leave_for_key},
};
use crate::{
    engine::{append::Loaded, error::Error, node::Node},
    model::{entry::Change, queue::Queue},
    store::Place,
};

const AT_ONCE: usize = 1024;
/// Other locks do not wait longer than this for a saga whose rows are stuck.
const SLOW: Duration = Duration::from_secs(1);

pub(crate) async fn run(node: Arc<Node>) {
    while !node.tasks.draining.is_set() {
        for queues in node.wakeups.locks.take().await.chunks(AT_ONCE) {
            let Ok(firsts) = node.journals.first_places(queues).await else { return };
            let waiting = firsts.into_iter().flatten().filter(|place| !place.holds());
            let by_saga = BTreeMap::from_iter(waiting.map(|place| (place.saga_id.clone(), place)));
            let grants = TaskTracker::new();
            for place in by_saga.into_values() {
                let task_node = node.clone();
                // After an error, the next survey of the queues brings the lock back.
                node.tasks.spawn(
                    grants.track_future(async move { drop(grant(&task_node, place).await) }),
                );
            }
            grants.close();
            drop(timeout(SLOW, grants.wait()).await);
        }
    }
}

/// Gives the saga all its locks if it is first for each. Since every queue has the same order, the
/// saga that has waited longest is first in all of its own.
async fn grant(node: &Arc<Node>, first: Place) -> Result<(), Error> {
    let loaded = match Loaded::read(node, &first.saga_id).await {
        Ok(loaded) if loaded.journal.instance.places().contains(&first) => loaded,
        Err(Error::Encryption { id, cause }) => {
            leave_for_key(node, &id, Found::NextForLock, &cause).await;
            return Ok(());
        }
        other => {
            delete_if_abandoned(node, first, other.map(|loaded| loaded.journal)).await;
            return Ok(());
        }
    };
    let mut others = loaded.journal.instance.places();
    others.retain(|it| *it != first && matches!(Queue::parse(&it.queue), Some(Queue::Lock(_))));
    let queues: Vec<_> = others.iter().map(|place| place.queue.clone()).collect();
    let is_first = node.journals.first_places(&queues).await?.into_iter().flatten().eq(others);
    if is_first && !loaded.append(node, Change::LockGranted, &[]).await? {
        node.note_queue(&first.queue);
    }
    Ok(())
}
