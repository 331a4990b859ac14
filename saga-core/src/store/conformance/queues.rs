//! Places in queues come and go with the write that has them.

use std::sync::Arc;

use futures_util::future::join_all;

use super::fixtures::*;
use crate::store::{CommitOutcome, Name, Place, QueueEnd, QueueScope, QueueSummary, Store, Write};

fn waiter(queue: &str, saga: &str, since: i64) -> Place {
    Place::new(queue.into(), id(saga), 3, at(since), false, "wallet".into())
}

fn holder(queue: &str, saga: &str) -> Place {
    Place::new(queue.into(), id(saga), 4, at(0), true, "wallet".into())
}

fn joining(saga: &str, places: impl Into<Vec<Place>>) -> Write {
    Write { places: places.into(), ..write([start(saga)]) }
}

async fn leave(store: &dyn Store, places: impl Into<Vec<Place>>) {
    let write = Write { old_places: places.into(), ..Write::default() };
    assert_eq!(outcome(store, write).await, CommitOutcome::Committed);
}

async fn head(store: &dyn Store, queue: &str, limit: usize) -> Vec<Place> {
    store.places(&[queue.into()], QueueEnd::Front, limit).await.unwrap().remove(0)
}

/// Queues are exact bytes, and only the very place is deleted.
pub async fn places_come_in_the_order_of_their_tickets(store: &dyn Store) {
    let queue = "lock/é\0 ";
    let all =
        [holder(queue, "z"), waiter(queue, "c", 9), waiter(queue, "B", 10), waiter(queue, "a", 10)];
    for place in all.iter().rev() {
        let write = joining(place.saga_id.as_str(), [place.clone()]);
        assert_eq!(outcome(store, write).await, CommitOutcome::Committed);
    }
    let conflicting = joining("a", [waiter(queue, "a", 1)]);
    assert_eq!(outcome(store, conflicting).await, CommitOutcome::Conflict);

    let asked = [queue, "lock/é\0", "lock/É\0 ", queue].map(Name::from);
    assert_eq!(
        store.places(&asked, QueueEnd::Front, 3).await.unwrap(),
        [&all[..3], &[], &[], &all[..3]]
    );
    let last_two = store.places(&asked[..1], QueueEnd::Back, 2).await.unwrap();
    assert_eq!(last_two, [[3, 2].map(|at| all[at].clone())]);
    leave(store, [Place { seq: 2, ..all[1].clone() }, all[2].clone(), waiter(queue, "d", 1)]).await;
    assert_eq!(head(store, queue, 9).await, [0, 1, 3].map(|at| all[at].clone()));
}

/// A write gets all its locks or none, and only the holder's place frees one.
pub async fn a_lock_has_one_holder(store: &dyn Store) {
    let take = |saga| Arc::new(joining(saga, [holder("shared", saga), holder(saga, saga)]));
    let rivals = [take("a"), take("b"), take("c"), take("d")];
    let raced = join_all(rivals.chunks(2).map(|batch| store.commit(batch))).await;
    let outcomes: Vec<_> = raced.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(outcomes.iter().filter(|it| **it == CommitOutcome::Committed).count(), 1);
    assert_eq!(store.commit(&rivals).await.unwrap(), outcomes);
    assert_eq!(store.queues(QueueScope::All, "", 9).await.unwrap().len(), 2);

    let winner = head(store, "shared", 9).await.remove(0);
    for (released, expected) in
        [(holder("shared", "e"), CommitOutcome::Conflict), (winner, CommitOutcome::Committed)]
    {
        leave(store, [released]).await;
        assert_eq!(store.commit(&[take("e")]).await.unwrap(), [expected]);
    }
    assert_eq!(head(store, "shared", 9).await, [holder("shared", "e")]);
}

/// A holder does not count as waiting.
pub async fn queues_are_summed_up(store: &dyn Store) {
    let places = [
        holder("held", "a"),
        holder("contended", "a"),
        waiter("contended", "b", 7),
        waiter("contended", "c", 5),
        waiter("service", "d", 8),
    ];
    assert_eq!(outcome(store, joining("a", places)).await, CommitOutcome::Committed);

    let summary = |queue: &str, is_held, waiting, since: Option<i64>| {
        QueueSummary::new(queue.into(), "wallet".into(), is_held, waiting, since.map(at))
    };
    let contended = summary("contended", true, 2, Some(5));
    let held = summary("held", true, 0, None);
    let service = summary("service", false, 1, Some(8));
    assert_eq!(store.queues(QueueScope::Awaited, "", 2).await.unwrap(), [contended, service]);
    assert_eq!(store.queues(QueueScope::All, "contended", 1).await.unwrap(), [held]);
}

/// Each saga that wants a lock asks for that lock's first place.
pub async fn a_thousand_queues_are_read_at_once(store: &dyn Store) {
    let places: Vec<_> = (0..1024).map(|number| holder(&format!("lock/{number}"), "a")).collect();
    assert_eq!(outcome(store, joining("a", places.clone())).await, CommitOutcome::Committed);
    let queues: Vec<_> = places.iter().map(|place| place.queue.clone()).collect();

    assert_eq!(store.places(&queues, QueueEnd::Front, 1).await.unwrap().concat(), places);
    leave(store, places).await;
    assert_eq!(store.places(&queues, QueueEnd::Front, 1).await.unwrap().concat(), []);
}
