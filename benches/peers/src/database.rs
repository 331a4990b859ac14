//! Turns `--store` into something that a peer can connect to.

use std::path::Path;

use anyhow::{Result, bail};
use saga_bench_load::Store;

pub enum Database {
    Postgres(String),
    Sqlite(String),
    Memory,
}

impl Database {
    /// A temporary SQLite file goes in `scratch`, which must be on a disk for syncs to count.
    pub fn resolve(store: &Store, scratch: &Path) -> Result<Self> {
        Ok(match store {
            Store::Memory => Self::Memory,
            Store::Sqlite => {
                Self::Sqlite(format!("sqlite://{}?mode=rwc", scratch.join("sagas.db").display()))
            }
            Store::Url(url) => match url.split_once(':') {
                Some(("postgres" | "postgresql", _)) => Self::Postgres(url.clone()),
                Some(("sqlite", _)) => Self::Sqlite(url.clone()),
                _ => bail!("the peers run only on PostgreSQL, SQLite and memory"),
            },
        })
    }
}
