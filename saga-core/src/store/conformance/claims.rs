//! A node is offered the sagas that need one, and no others.

use std::time::Duration;

use super::fixtures::*;
use crate::{
    model::ids::{GraphId, NodeId},
    store::{Claim, Claimable, Projection, Store},
};

const OTHER: GraphId = GraphId(2);

fn due(graph: GraphId, millis: i64, owner: Option<i64>) -> Projection {
    Projection { graph, due_at: Some(at(millis)), owner: owner.map(NodeId), ..paused() }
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
