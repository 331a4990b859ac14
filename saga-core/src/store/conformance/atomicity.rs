//! A write is committed whole and once, whatever else is in its batch.

use super::fixtures::*;
use crate::{
    model::message::Message,
    store::{
        CommitOutcome::{Committed, Conflict},
        Store,
        filter::Filter,
    },
};

/// Good, conflicting and resent writes share a batch.
pub async fn a_batch_gives_each_write_its_own_outcome(store: &dyn Store) {
    let old_start = start("resent");
    let old_step = next("z", 1);
    put(store, [start("z"), start("y"), start("x"), start("w"), old_start.clone()]).await;
    put(store, [old_step.clone(), next("y", 1)]).await;
    let batch = [
        (next("x", 1).projected(settled(at(1))), Committed),
        (next("y", 1).projected(settled(at(1))), Conflict),
        (old_step, Committed),
        (start("new"), Committed),
        (start("thief").keyed("w"), Conflict),
        (next("gone", 1), Conflict),
        (old_start, Committed),
        (next("w", 1), Committed),
    ];
    let writes = batch.clone().map(|(append, _)| write([append]));
    // The second round is the whole batch again, as after a lost reply.
    for _ in 0..2 {
        assert_eq!(commit(store, writes.clone()).await, batch.clone().map(|(_, outcome)| outcome));
    }
    for (append, outcome) in batch {
        let records = journal(store, append.saga_id.as_str()).await;
        assert_eq!(records.contains(&append.record), outcome == Committed, "{append:?}");
    }
    assert_eq!(row(store, "x").await.unwrap().projection, settled(at(1)));
    assert_eq!(row(store, "y").await.unwrap().projection, paused());
    assert_eq!(found(store, Filter::default()).await, ["new", "resent", "w", "x", "y", "z"]);
}

/// It queues no message again, and does not put back a projection that has since changed.
pub async fn a_resent_write_is_applied_once(store: &dyn Store) {
    let first = write([start("a")]).messaging("b", "one");
    let mut second = write([next("a", 1).projected(paused()), start("b")]).messaging("a", "two");
    second.messages.push(Message::new("stock.reserve", "a", "{}").unwrap());
    for write in [&first, &first, &second, &second] {
        assert_eq!(outcome(store, write.clone()).await, Committed);
    }
    put(store, [next("a", 2).projected(settled(at(2)))]).await;
    for write in [first, second] {
        assert_eq!(outcome(store, write).await, Committed);
    }
    assert_eq!(row(store, "a").await.unwrap().projection, settled(at(2)));
    assert_eq!(journal(store, "a").await.len(), 3);
    assert_eq!(bodies(store).await, ["one", "two"]);
}

/// The rivals want one position, one business key or one id.
pub async fn one_of_two_rivals_in_a_batch_wins(store: &dyn Store) {
    put(store, [start("a")]).await;
    let pairs = [
        [1, 2].map(|millis| next("a", 1).projected(settled(at(millis)))),
        ["b", "c"].map(|saga| start(saga).keyed("shared")),
        ["one", "two"].map(|key| start("d").keyed(key)),
    ];
    for (round, rivals) in pairs.into_iter().enumerate() {
        let with_message = |n: usize| write([rivals[n].clone()]).messaging("a", &n.to_string());
        let bystander = write([start(&format!("bystander{round}"))]);
        let mut outcomes = commit(store, [with_message(0), bystander, with_message(1)]).await;
        assert_eq!(outcomes.remove(1), Committed);
        let index = winner(&outcomes);
        let won = &rivals[index];
        let lost = &rivals[1 - index];
        assert_eq!(journal(store, won.saga_id.as_str()).await.last(), Some(&won.record));
        assert!(!journal(store, lost.saga_id.as_str()).await.contains(&lost.record));
        let row = row(store, won.saga_id.as_str()).await.unwrap();
        assert_eq!(Some(row.projection), won.projection);
        assert!(won.identity.as_ref().is_none_or(|identity| *identity == row.identity));
        let messages = queued(store).await;
        assert_eq!(messages.len(), round + 1);
        assert_eq!(messages[round].body, index.to_string());
    }
}

/// One conflicting append, wherever it stands, stops the others and the write's messages.
pub async fn a_write_is_all_or_nothing(store: &dyn Store) {
    put(store, [start("parent"), start("busy")]).await;
    assert_eq!(outcome(store, write([next("busy", 1)]).messaging("busy", "old")).await, Committed);
    let old = queued(store).await;
    let good = [
        next("parent", 1),
        next("parent", 2).projected(settled(at(1))),
        start("child").under("parent"),
        start("twin").under("parent"),
    ];
    let whole = |appends| write(appends).messaging("child", "new").consuming(&old[..1]);
    for bad in [next("busy", 1), next("gone", 1), start("busy"), start("thief").keyed("busy")] {
        for place in [0, 2, 4] {
            let mut appends = good.to_vec();
            appends.insert(place, bad.clone());
            assert_eq!(outcome(store, whole(appends)).await, Conflict);
            assert_eq!(journal(store, "parent").await.len(), 1);
            assert_eq!(journal(store, "child").await, []);
            assert_eq!(row(store, "parent").await.unwrap().projection, paused());
            assert_eq!(found(store, Filter::default()).await, ["busy", "parent"]);
            assert_eq!(queued(store).await, old);
        }
    }
    assert_eq!(outcome(store, whole(good.to_vec())).await, Committed);
    assert_eq!(journal(store, "parent").await.len(), 3);
    assert_eq!(journal(store, "child").await.len(), 1);
    assert_eq!(row(store, "parent").await.unwrap().projection, settled(at(1)));
    assert_eq!(bodies(store).await, ["new"]);
}

/// A batch-mate may have the position and the key that a failed write asked for.
pub async fn a_write_that_conflicts_reserves_nothing(store: &dyn Store) {
    put(store, [start("a")]).await;
    let failing = write([next("a", 1), start("b").keyed("key"), next("gone", 1)]);
    let step = next("a", 1);
    let keyed = start("c").keyed("key");
    let outcomes = commit(store, [failing, write([step.clone()]), write([keyed])]).await;
    assert_eq!(outcomes, [Conflict, Committed, Committed]);
    assert_eq!(journal(store, "a").await[1], step.record);
    assert_eq!(found(store, Filter::default()).await, ["a", "c"]);
}
