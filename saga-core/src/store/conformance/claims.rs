//! A node is offered the sagas that need one, and no others.

use std::time::Duration;

use super::fixtures::*;
use crate::{
    model::{
        ids::{GraphId, NodeId},
        status::Status,
    },
    store::{Claim, Claimable, CountScope, Need, Projection, Store, Stranded, filter::Filter},
};

const OTHER: GraphId = GraphId(2);

fn due(graph: GraphId, millis: i64, owner: Option<i64>) -> Projection {
    Projection { graph, due_at: Some(at(millis)), owner: owner.map(NodeId), ..paused() }
}

fn declined(need: Need, millis: i64) -> Projection {
    Projection { needs: Some(need), ..due(GRAPH, millis, None) }
}

/// They hide no saga that is due, and are still listed and counted.
pub async fn declined_sagas_are_offered_apart(store: &dyn Store) {
    let sagas = [
        ("a", declined(Need::Code, 2)),
        ("b", declined(Need::Listener, 2)),
        ("c", declined(Need::Code, 1)),
        ("d", due(GRAPH, 3, None)),
        ("e", Projection { graph: OTHER, ..declined(Need::Code, 1) }),
    ];
    let starts = sagas.map(|(saga, projection)| start(saga).projected(projection));
    put(store, starts.clone()).await;
    let offered = async |which, limit| {
        let claims = store.claimable(&[GRAPH], which, limit).await.unwrap();
        assert!(claims.iter().all(|claim| claim.owner.is_none()));
        claims.iter().map(|claim| claim.id.as_str()).collect::<String>()
    };
    let from = |millis, after: Option<&str>| Claimable::Declined {
        from: at(millis),
        after: after.map(id),
    };
    assert_eq!(offered(Claimable::DueBy(at(9)), 1).await, "d");
    assert_eq!(offered(Claimable::Orphaned, 9).await, "");
    assert_eq!(offered(from(0, None), 9).await, "cab");
    assert_eq!(offered(from(2, None), 1).await, "a");
    assert_eq!(offered(from(2, Some("a")), 9).await, "b");
    let oldest_first = Filter { oldest_first: true, ..Filter::default() };
    assert_eq!(store.list(&(&oldest_first).into()).await.unwrap(), starts.map(|it| it.row()));
    let live = store.count(CountScope::Live).await.unwrap();
    assert_eq!(live.iter().map(|count| count.sagas).sum::<u64>(), 5);

    put(store, [next("a", 1).projected(due(GRAPH, 2, None))]).await;
    assert_eq!(offered(from(0, None), 9).await, "cb");
    assert_eq!(offered(Claimable::DueBy(at(9)), 9).await, "ad");
}

/// A saga that needs no node is not stranded, whatever its graph.
pub async fn stranded_sagas_are_found(store: &dyn Store) {
    let other = |projection| Projection { graph: OTHER, ..projection };
    let sagas = [
        ("declined", declined(Need::Code, 4)),
        ("just-declined", declined(Need::Code, 5)),
        ("unheard", declined(Need::Listener, 0)),
        ("due", due(GRAPH, 0, None)),
        ("other-paused", other(paused())),
        ("other-owned", due(OTHER, 0, Some(1))),
        ("other-untold", Projection { status: Status::Succeeded, ..due(OTHER, 0, None) }),
        ("other-settled", other(settled(at(0)))),
    ];
    put(store, sagas.map(|(saga, projection)| start(saga).projected(projection))).await;
    let stranded = async |graphs: &[GraphId]| {
        let stranded = Some(Stranded { graphs: graphs.to_vec(), declined_before: at(5) });
        found(store, Filter { stranded, ..Filter::default() }).await
    };
    assert_eq!(stranded(&[]).await, ["declined"]);
    assert_eq!(
        stranded(&[OTHER]).await,
        ["declined", "other-owned", "other-paused", "other-untold"]
    );
}

/// The order holds across graphs, and follows each new projection.
pub async fn due_sagas_are_offered_longest_due_first(store: &dyn Store) {
    let sagas = [
        ("a", due(GRAPH, 30, None)),
        ("b", due(OTHER, 20, None)),
        ("c", due(GRAPH, 10, None)),
        ("d", due(GRAPH, 31, None)),
        ("owned", due(GRAPH, 0, Some(1))),
        ("paused", paused()),
    ];
    put(store, sagas.map(|(saga, projection)| start(saga).projected(projection))).await;
    let claims = async |graphs: &[GraphId], by, limit| {
        store.claimable(graphs, Claimable::DueBy(at(by)), limit).await.unwrap()
    };
    let offered = async |graphs: &[GraphId], by, limit| {
        claims(graphs, by, limit).await.iter().map(|claim| claim.id.as_str()).collect::<String>()
    };
    assert_eq!(claims(&[GRAPH], 10, 9).await, [Claim { id: id("c"), owner: None, due_at: at(10) }]);
    assert_eq!(offered(&[GRAPH, OTHER], 30, usize::MAX).await, "cba");
    assert_eq!(offered(&[GRAPH, OTHER], 30, 2).await, "cb");
    assert_eq!(offered(&[GRAPH], 30, 2).await, "ca");
    assert_eq!(offered(&[GRAPH], 9, 9).await, "");
    assert_eq!(offered(&[GRAPH], 30, 0).await, "");
    assert_eq!(offered(&[], 30, 9).await, "");
    let latest = store.claimable(&[GRAPH, OTHER], Claimable::LatestDueBy(at(30)), 2).await.unwrap();
    assert_eq!(latest.iter().map(|claim| claim.id.as_str()).collect::<String>(), "ab");

    let moves = [("c", due(GRAPH, 10, Some(1))), ("a", paused()), ("d", due(GRAPH, 5, None))];
    put(store, moves.map(|(saga, projection)| next(saga, 1).projected(projection))).await;
    assert_eq!(offered(&[GRAPH, OTHER], 99, 9).await, "db");
}

/// The lease may have run out, have been ended, or never have been there.
pub async fn sagas_are_orphaned_when_their_owner_has_no_lease(store: &dyn Store) {
    let sagas = [
        ("alive", due(GRAPH, 0, Some(1))),
        ("expired", due(GRAPH, 1, Some(2))),
        ("unknown", due(GRAPH, 2, Some(3))),
        ("foreign", due(OTHER, 3, Some(3))),
        ("free", due(GRAPH, 4, None)),
    ];
    put(store, sagas.map(|(saga, projection)| start(saga).projected(projection))).await;
    store.renew_lease(NodeId(1), HOUR).await.unwrap();
    let brief = Duration::from_millis(20);
    store.renew_lease(NodeId(2), brief).await.unwrap();
    outlast(store, brief).await;
    let orphans = async |graphs: &[GraphId], limit| {
        let claims = store.claimable(graphs, Claimable::Orphaned, limit).await.unwrap();
        sorted(claims.into_iter().map(|claim| (claim.due_at, claim.id, claim.owner)))
    };
    let orphan = |saga, millis, owner| (at(millis), id(saga), Some(NodeId(owner)));
    assert_eq!(orphans(&[GRAPH], 9).await, [orphan("expired", 1, 2), orphan("unknown", 2, 3)]);
    assert_eq!(orphans(&[GRAPH, OTHER], usize::MAX).await.len(), 3);
    assert_eq!(orphans(&[GRAPH, OTHER], 2).await.len(), 2);
    assert_eq!(orphans(&[], 9).await, []);
    let owned = store.claimable(&[GRAPH, OTHER], Claimable::OwnedBy(NodeId(1)), 9).await.unwrap();
    assert_eq!(owned, [Claim { id: id("alive"), owner: Some(NodeId(1)), due_at: at(0) }]);

    put(store, [next("expired", 1).projected(due(GRAPH, 1, Some(1)))]).await;
    put(store, [next("unknown", 1).projected(paused())]).await;
    assert_eq!(orphans(&[GRAPH], 9).await, []);
    store.end_lease(NodeId(1)).await.unwrap();
    assert_eq!(orphans(&[GRAPH], 9).await, [orphan("alive", 0, 1), orphan("expired", 1, 1)]);
}
