//! A purge takes whole trees, and only those that are over.

use futures_util::future::join_all;

use super::fixtures::*;
use crate::store::{CommitOutcome, Projection, Store, filter::Filter};

/// The root's age decides, and one unsettled saga keeps its whole tree.
pub async fn only_old_settled_trees_go(store: &dyn Store) {
    let old = |saga| start(saga).projected(settled(at(9)));
    let young = |saga| start(saga).projected(settled(at(10)));
    let untold = |saga| start(saga).projected(Projection { settled: false, ..settled(at(9)) });
    let going = [old("a"), old("b"), old("b1").under("b"), young("b2").under("b")];
    let staying = [
        young("c"),
        old("c1").under("c"),
        untold("d"),
        old("d1").under("d"),
        old("e"),
        old("e1").under("e"),
        untold("e2").under("e"),
        start("f"),
    ];
    put(store, going.iter().chain(&staying).cloned()).await;
    assert_eq!(purge(store, at(5), usize::MAX).await.unwrap(), 0);
    assert_eq!(store.purged_before().await.unwrap(), crate::Timestamp::EPOCH);
    assert_eq!(purge(store, at(10), usize::MAX).await.unwrap(), 2);
    assert_eq!(store.purged_before().await.unwrap(), at(10));
    let ids = staying.each_ref().map(|start| start.saga_id.as_str());
    assert_eq!(found(store, Filter::default()).await, ids);
    for start in going {
        assert_eq!(journal(store, start.saga_id.as_str()).await, []);
    }
    for start in staying {
        assert_eq!(journal(store, start.saga_id.as_str()).await, [start.record]);
    }
}

/// The root's name decides, whatever its branches are called.
pub async fn only_the_named_sagas_go(store: &dyn Store) {
    let old = |saga, name: &str| {
        start(saga).identified(|it| it.name = name.into()).projected(settled(at(0)))
    };
    let sagas = [
        old("a", "order"),
        old("a1", "parcel").under("a"),
        old("b", "Order"),
        old("b1", "order").under("b"),
    ];
    put(store, sagas).await;
    assert_eq!(store.purge(&[], at(1), 9).await.unwrap(), 0);
    assert_eq!(store.purge(&["order".into(), "refund".into()], at(1), 9).await.unwrap(), 1);
    assert_eq!(found(store, Filter::default()).await, ["b", "b1"]);
}

/// The limit counts roots, and older trees that must stay do not use it up.
pub async fn a_purge_keeps_to_its_limit(store: &dyn Store) {
    for n in 0..8 {
        let root = format!("root{n}");
        let branch = if n < 3 { paused() } else { settled(at(n)) };
        let branch = start(&format!("branch{n}")).under(&root).projected(branch);
        put(store, [start(&root).projected(settled(at(n))), branch]).await;
    }
    for (limit, purged, left) in [(0, 0, 8), (2, 2, 6), (2, 2, 4), (2, 1, 3), (2, 0, 3)] {
        assert_eq!(purge(store, at(99), limit).await.unwrap(), purged);
        assert_eq!(found(store, Filter::default()).await.len(), 2 * left);
    }
}

/// It cannot be continued, and its id and key start afresh.
pub async fn a_purged_saga_leaves_nothing_behind(store: &dyn Store) {
    let first = start("a").keyed("key");
    put(store, [first.clone()]).await;
    put(store, [next("a", 1).projected(settled(at(0)))]).await;
    assert_eq!(purge(store, at(1), 9).await.unwrap(), 1);
    assert_eq!(store.states(&[(id("a"), 0), (id("a"), 1)]).await.unwrap(), [Ok(None), Ok(None)]);
    assert_eq!(outcome(store, write([next("a", 2)])).await, CommitOutcome::Conflict);

    let again = start("a").keyed("key");
    put(store, [again.clone()]).await;
    assert_eq!(outcome(store, write([next("a", 1).after(&first)])).await, CommitOutcome::Conflict);
    assert_eq!(journal(store, "a").await, [again.record]);
}

/// Every node purges. A call may fail, but then it has deleted nothing.
pub async fn racing_purges_count_each_root_once(store: &dyn Store) {
    let names: Vec<_> = (0..40).map(|n| format!("s{n}")).collect();
    put(store, names.iter().map(|name| start(name).projected(settled(at(0))))).await;
    let racing = join_all((0..4).map(|_| purge(store, at(1), 15))).await;
    let purged: u64 = racing.into_iter().flatten().sum();
    assert_eq!(purged + purge(store, at(1), 99).await.unwrap(), 40);
    let from: Vec<_> = names.iter().map(|name| (id(name), 0)).collect();
    assert_eq!(tails(store, &from).await.concat(), []);
}
