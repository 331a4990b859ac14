//! What is stored is encrypted, and a key that is missing or wrong holds up only its own sagas.

mod at_rest;
mod keyring;
mod missing_keys;
mod rotation;
mod tampering;

use saga_core::{
    Engine, SagaId,
    operate::{Report, Search},
};
use saga_store_seaorm::{Keyring, SeaOrmStore};
use saga_tests::{TestDb, clinic, eventually};

fn key(name: &str) -> String {
    Keyring::generate(name).unwrap()
}

async fn worker(store: &SeaOrmStore) -> Engine {
    clinic::open(TestDb::engine_on(store.clone())).await
}

async fn client(store: SeaOrmStore) -> Engine {
    clinic::open(TestDb::engine_on(store).client_only()).await
}

/// Waits until the saga is in the queue that needs a person.
async fn until_needs_person(engine: &Engine, id: &SagaId) -> Report {
    let (inspector, queue) = (engine.inspector(), Search::default().status(Search::NEEDS_PERSON));
    let queue = queue.id_or_key(id.as_str());
    eventually("the saga in the queue", async || {
        inspector.search(&queue).await.unwrap().sagas.iter().any(|saga| saga.id == *id)
    })
    .await;
    inspector.report(id).await.unwrap()
}
