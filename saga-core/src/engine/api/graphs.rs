//! Storing an engine's graphs as it starts.

use crate::{
    engine::{catalog::Definition, error::Error, node::Node},
    model::graph::Graph,
    store::CountScope,
};

/// Fails, storing nothing, if a graph has changed under a version that unfinished sagas use.
pub(super) async fn register(node: &Node) -> Result<(), Error> {
    let stored = node.call_store(node.store.graphs()).await?;
    let definitions = node.catalog.definitions();
    for Definition { id, graph, .. } in definitions {
        let has_changed = |old: &&Graph| {
            (&old.name, old.version) == (&graph.name, graph.version) && old.id() != *id
        };
        for old in stored.iter().filter(has_changed) {
            let counts = node.call_store(node.store.count(CountScope::Live)).await?;
            let unfinished = counts.iter().filter(|c| c.graph == old.id()).map(|c| c.sagas).sum();
            if unfinished > 0 {
                return Err(Error::GraphChanged {
                    saga: graph.name.clone(),
                    version: graph.version,
                    unfinished,
                    difference: old.difference(graph),
                });
            }
        }
    }
    for new in definitions.iter().filter(|known| !stored.contains(&known.graph)) {
        node.call_store(node.store.put_graph(&new.graph)).await?;
    }
    Ok(())
}
