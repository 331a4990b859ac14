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

mod encrypted_sqlite {
    use saga_store_seaorm::{Keyring, SeaOrmStore};
    use saga_tests::{Backend, TestDb};

    async fn fresh() -> Option<(SeaOrmStore, TestDb)> {
        let db = TestDb::create(Backend::Sqlite).await?;
        Some((db.encrypted(&Keyring::generate("k1").unwrap()).await, db))
    }

    super::store_conformance!(fresh().await);
}
