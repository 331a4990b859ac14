//! Participants that throttle, fail and forget, and sagas that wait for their turn.

mod breaker;
mod cancelled;
mod fairness;
mod key_lifetime;
mod locks;
mod rates;
mod retry_after;

use futures_util::future::join_all;
use saga_core::store::{QueueScope, Store};

use crate::support::*;

const HOUR: Duration = Duration::from_hours(1);

async fn start_many<S: Saga<State = Order>>(
    engine: &Engine,
    batch: &str,
    count: usize,
    route: &[&str],
) -> Vec<Run<S>> {
    let starts = (0..count).map(|n| engine.start(format!("{batch} {n}"), Order::via(route)));
    join_all(starts).await.into_iter().map(Result::unwrap).collect()
}

async fn all_end<S: Saga>(runs: &[Run<S>], status: Status) {
    for run in runs {
        assert_eq!(run.wait().await.unwrap().status(), status);
    }
}

/// How many places all queues have, those of locks' holders included.
async fn places(rig: &Rig) -> u64 {
    let queues = rig.store.queues(QueueScope::All, "", 1000).await.unwrap();
    queues.iter().map(|queue| queue.waiting + u64::from(queue.is_held)).sum()
}

/// Fails if anything is committed within `duration`.
async fn stays_quiet(rig: &Rig, duration: Duration) {
    let (sender, mut commits) = tokio::sync::mpsc::unbounded_channel();
    rig.store.on_commit(move |writes| sender.send(writes.len()).ok().and(None));
    sleep(duration).await;
    assert_eq!(commits.try_recv().ok(), None, "a waiting saga was written to");
    assert!(rig.engine.health().active_sagas <= 8, "waiting sagas are in memory");
}

/// How many of the sorted `times` fall into the second that begins with each.
fn per_second(times: &[Instant]) -> impl Iterator<Item = usize> {
    let until = |from: &Instant| times.partition_point(|at| *at < *from + SECOND);
    times.iter().enumerate().map(move |(index, from)| until(from) - index)
}
