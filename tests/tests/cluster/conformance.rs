//! Every store keeps the contract of the `Store` trait.

use saga_core::store_conformance;
use saga_tests::{Backend, TappedStore, TestDb};

async fn fresh(backend: Backend) -> Option<(TappedStore, TestDb)> {
    let db = TestDb::create(backend).await?;
    Some((db.store().await, db))
}

mod memory {
    super::store_conformance!(super::fresh(super::Backend::Memory).await);
}

mod sqlite {
    super::store_conformance!(super::fresh(super::Backend::Sqlite).await);
}

mod postgres {
    super::store_conformance!(super::fresh(super::Backend::Postgres).await);
}

mod mysql {
    super::store_conformance!(super::fresh(super::Backend::MySql).await);
}
