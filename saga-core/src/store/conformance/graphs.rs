//! A graph is stored once for each id.

use futures_util::future::try_join_all;

use super::fixtures::*;
use crate::{model::graph::Graph, store::Store};

/// What is not part of the id, such as the secrets, is replaced. A graph may pass 64 KiB.
pub async fn graphs_are_stored_and_replaced(store: &dyn Store) {
    assert_eq!(store.graphs().await.unwrap(), []);
    let secrets = (0..10_000).map(|n| format!("clé_{n}")).collect();
    let replacement = Graph { secrets, ..graph("order", 1) };
    let reshaped = Graph { start: "other".into(), ..graph("order", 1) };
    let kept = [replacement, reshaped, graph("order", u32::MAX), graph("Order", 1)];
    store.put_graph(&graph("order", 1)).await.unwrap();
    for graph in kept.iter().chain(&kept) {
        store.put_graph(graph).await.unwrap();
    }
    let stored = store.graphs().await.unwrap();
    assert_eq!(stored.len(), kept.len());
    assert!(kept.iter().all(|graph| stored.contains(graph)));
}

/// Nodes that boot together all store the same graph.
pub async fn racing_nodes_store_one_graph(store: &dyn Store) {
    let graph = graph("order", 1);
    try_join_all((0..8).map(|_| store.put_graph(&graph))).await.unwrap();
    assert_eq!(store.graphs().await.unwrap(), [graph]);
}
