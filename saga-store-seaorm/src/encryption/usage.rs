//! Which keys a store still needs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    key::Header,
    scan::{SOURCES, Scan},
    settings,
};
use crate::{
    SeaOrmStore,
    error::{DatabaseError, Error},
    sql::{Db, Fields},
};

/// How the values in a store are encrypted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KeyUsage {
    /// Whether new data is encrypted.
    pub is_encrypted: bool,
    /// How many values each key has encrypted, by its name. A key that is not here can be dropped
    /// once no process has it first.
    pub keys: BTreeMap<String, u64>,
    /// How many of those this process cannot decrypt, since it has no key of that name or another one.
    pub unreadable: BTreeMap<String, u64>,
    /// How many values are in clear.
    pub clear: u64,
}

impl SeaOrmStore {
    /// Says which keys are still in use. It needs none, and reads the beginning of every row with data.
    pub async fn key_usage(&self) -> Result<KeyUsage, Error> {
        let db = &self.db;
        let rows = db.read(db.sql(format!("SELECT {}", settings::STORED))).await?;
        let settings: Option<Vec<u8>> = Fields::first(&rows)?;
        let mut usage = KeyUsage { is_encrypted: settings.is_some(), ..KeyUsage::default() };
        let encryption = db.known_encryption.for_reading();
        let mut count = |value: &[u8]| match Header::parse(value) {
            Some(header) => {
                *usage.keys.entry(header.name.to_owned()).or_default() += 1;
                if encryption.key_of(&header).is_err() {
                    *usage.unreadable.entry(header.name.to_owned()).or_default() += 1;
                }
            }
            None => usage.clear += 1,
        };
        settings.inspect(|value| count(value));
        for source in SOURCES {
            let mut scan = Scan::new(db, source);
            while let Some(page) = scan.next().await? {
                page.iter().for_each(|found| count(&found.beginning));
            }
        }
        Ok(usage)
    }
}

pub(super) async fn has_clear_rows(db: &Db) -> Result<bool, DatabaseError> {
    for source in SOURCES {
        let mut scan = Scan::new(db, source);
        while let Some(page) = scan.next().await? {
            if page.iter().any(|found| Header::parse(&found.beginning).is_none()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
