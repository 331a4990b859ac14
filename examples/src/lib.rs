//! What the examples share: a throwaway database, a little SQL, and a way to print a saga.

pub mod rows;

use saga_core::{Outcome, Saga};
use saga_store_seaorm::SeaOrmStore;
use tempfile::TempDir;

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
