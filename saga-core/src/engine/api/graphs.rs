//! Storing an engine's graphs as it starts.

use crate::{
    engine::{catalog::Definition, error::Error, node::Node},
    model::{graph::Graph, secrets::SecretNames},
    store::CountScope,
};

/// Fails, storing nothing, if a graph has changed under a version that unfinished sagas use.
pub(super) async fn register(node: &Node) -> Result<(), Error> {
    let stored = node.call_store(node.store.graphs()).await?;
    for Definition { id, graph, .. } in node.catalog.registered() {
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
    node.store_secret_names(&SecretNames::known(&stored)).await?;
    for known in node.catalog.registered() {
        let old = stored.iter().find(|old| old.id() == known.id);
        let mut graph = (*known.graph).clone();
        // Stored states may still have a field that this build has dropped, or does not have yet.
        if let Some(old) = old {
            graph.secrets = union(&old.secrets, &graph.secrets);
            graph.indexed = union(&old.indexed, &graph.indexed);
        }
        if old != Some(&graph) {
            node.call_store(node.store.put_graph(&graph)).await?;
        }
    }
    Ok(())
}

fn union(old: &[String], new: &[String]) -> Vec<String> {
    old.iter().chain(new.iter().filter(|name| !old.contains(name))).cloned().collect()
}
