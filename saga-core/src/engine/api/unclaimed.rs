//! Keeps a callback whose correlation id no saga has yet.
//!
//! Each is a small saga of its own, which delivers it once the id is stored. It is therefore as durable
//! as any other, and joins the queue that needs a person in the same way.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    delivery::{deliver_correlated, holder},
    engine::Engine,
};
use crate::{
    definition::saga::Blueprint,
    engine::{append::append, catalog::UNCLAIMED, error::Error, node::Node},
    model::{
        callback::Callback,
        entry::{APPLICATION, Action, Change},
        ids::SagaId,
        label,
        time::Timestamp,
    },
    prelude::*,
    store::{Row, filter::Filter},
};

/// The commit that stores the id wakes the saga, so these tries only cover a crash or a race.
const TRIES: RetryPolicy = RetryPolicy::attempts(u32::MAX)
    .first_delay(Duration::from_secs(1))
    .max_delay(Duration::from_mins(10));
/// How long a count of the kept callbacks is relied on.
const COUNT_AGE: Duration = Duration::from_secs(1);
const WAKE_INTERVAL: Duration = Duration::from_millis(20);
const AT_ONCE: usize = 4;

#[derive(Serialize, Deserialize, SagaState)]
pub(crate) struct KeptCallback {
    #[saga_state(index)]
    correlation_id: String,
    callback: Callback,
    until: Timestamp,
    /// The root of the saga that has taken it, so that erasing that saga erases this copy too.
    #[saga_state(index)]
    delivered_to: Option<String>,
}

#[saga(name = "unclaimed-callback", version = 1)]
struct Unclaimed {
    #[start]
    deliver: Deliver,
}

#[saga_executor(query, state = KeptCallback, retry = TRIES, timeout = "1m")]
struct Deliver(NodeSlot);

/// The executor exists before the node does.
pub(super) type NodeSlot = Arc<OnceLock<Weak<Node>>>;

impl Query for Deliver {
    async fn process(&self, kept: &mut KeptCallback, step: Step<Self>) -> StepResult<Self> {
        let node = self.0.get().and_then(Weak::upgrade).ok_or(Error::ShutDown).retryable()?;
        let delivered = deliver_correlated(&node, &kept.correlation_id, &kept.callback, None).await;
        let problem = match delivered {
            Ok(Delivery::Unknown) => {
                let receiver =
                    kept.callback.to.as_ref().map(|to| to.qualified()).unwrap_or_default();
                format!("no saga has this callback's correlation id for `{receiver}`")
            }
            Ok(_) => {
                let holder =
                    holder(&node, &kept.correlation_id, &kept.callback).await.retryable()?;
                kept.delivered_to =
                    holder.map(|row| row.identity.root.unwrap_or(row.id).to_string());
                return Ok(step.complete("DELIVERED"));
            }
            Err(error) => error.to_string(),
        };
        match (node.clock.now() < kept.until, kept.callback.harmless) {
            (true, _) => Err(StepError::retryable(problem)),
            (false, true) => Ok(step.complete("DROPPED")),
            (false, false) => Err(StepError::manual(problem)),
        }
    }
}

pub(super) fn blueprint(node: NodeSlot) -> Blueprint {
    Blueprint::of(Unclaimed { deliver: Deliver(node) })
}

pub(super) fn declared() -> Blueprint {
    Blueprint::declared::<Unclaimed>()
}

pub(super) async fn keep(
    node: &Arc<Node>,
    id: &str,
    callback: Callback,
) -> Result<Delivery, Error> {
    let limits = node.settings.limits;
    let receiver = callback.to.as_ref().map(|to| to.qualified()).unwrap_or_default();
    let digest = label::field_term(&format!("{receiver} {id}"), &callback.delivery);
    // The id may be a secret, and a business key is neither hidden nor encrypted.
    let key = format!("{} {digest}", &receiver[..receiver.floor_char_boundary(64)]);
    let engine = Engine { node: node.clone() };
    if engine.find::<Unclaimed>(&key).await?.is_some() {
        return Ok(Delivery::Duplicate);
    }
    reserve_room(node).await?;
    let until = node.clock.now() + limits.unclaimed_wait;
    let kept = KeptCallback { correlation_id: id.to_owned(), callback, until, delivered_to: None };
    match engine.start::<Unclaimed>(key, kept).await {
        Err(Error::KeyConflict { .. }) => Ok(Delivery::Duplicate),
        started => started.map(|_| Delivery::Kept),
    }
}

/// The callbacks that were kept for a saga in this tree, and have been delivered.
pub(crate) fn delivered_to(root: &SagaId) -> Filter {
    Filter::field("delivered_to", root).saga(UNCLAIMED)
}

async fn reserve_room(node: &Node) -> Result<(), Error> {
    let limit = node.settings.limits.unclaimed_callbacks;
    let mut known = node.kept_callbacks.lock().await;
    let (_, count) = match known.as_mut().filter(|(at, _)| at.elapsed() < COUNT_AGE) {
        Some(fresh) => fresh,
        None => {
            // Its graph is stored only now, so that no other application's lists show it.
            let graph = &node.catalog.exactly::<Unclaimed>()?.graph;
            node.call_store(node.store.put_graph(graph)).await?;
            let count = unfinished(node, Filter::default().limit(limit)).await?.len();
            known.insert((Instant::now(), count))
        }
    };
    if *count >= limit {
        return Err(Error::TooManyUnclaimed);
    }
    *count += 1;
    Ok(())
}

async fn unfinished(node: &Node, filter: Filter) -> Result<Vec<Row>, Error> {
    let statuses = vec![Status::Running, Status::FailedManual, Status::ManualProcessing];
    let filter = Filter { statuses, ..filter.saga(UNCLAIMED) };
    node.list(&filter).await
}

/// Wakes the callbacks that were kept for the ids that this node's steps store.
pub(super) async fn run(node: Arc<Node>) {
    loop {
        let ids = node.wakeups.next_correlation_ids().await;
        if unfinished(&node, Filter::default().limit(1)).await.is_ok_and(|any| !any.is_empty()) {
            stream::iter(ids).for_each_concurrent(AT_ONCE, |id| wake(&node, id)).await;
        }
        sleep(WAKE_INTERVAL).await;
    }
}

/// It may fail, as it does for one that is running, since each also tries by itself.
async fn wake(node: &Arc<Node>, id: String) {
    let filter = Filter { oldest_first: true, ..Filter::field("correlation_id", id) };
    for kept in unfinished(node, filter).await.unwrap_or_default() {
        let retry = |_: &_| {
            Ok((Some(Change::operated(APPLICATION, "a saga has stored the id", Action::Retry)), ()))
        };
        drop(append(node, &kept.id, retry).await);
    }
}
