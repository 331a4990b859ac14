//! What the examples share: throwaway databases and processes, a little SQL, and timelines.

pub mod ledger;
pub mod rows;
pub mod services;
mod supplier;

use saga_core::{Outcome, Saga};
use saga_store_seaorm::SeaOrmStore;
use tempfile::TempDir;

pub use crate::supplier::{Supplier, SupplierError};

/// A store in a new SQLite file, which is deleted when the folder is dropped.
pub async fn scratch_store() -> anyhow::Result<(SeaOrmStore, TempDir)> {
    let folder = tempfile::tempdir()?;
    let url = format!("sqlite://{}", folder.path().join("sagas.db").display());
    Ok((SeaOrmStore::connect(url).await?, folder))
}

/// Prints a saga's status and its timeline under a title.
pub fn print_timeline<S: Saga>(title: &str, saga: &Outcome<S>) {
    println!("{title}: {}\n{}", saga.status(), saga.history());
}
