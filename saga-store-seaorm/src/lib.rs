//! The saga store for SQLite, PostgreSQL and MySQL, on SeaORM.
//!
//! ```no_run
//! use saga_core::Engine;
//! use saga_store_seaorm::SeaOrmStore;
//!
//! # async fn open() -> Result<(), Box<dyn std::error::Error>> {
//! let store = SeaOrmStore::connect("sqlite://orders.db").await?;
//! let engine = Engine::builder(store).build().await?;
//! # Ok(())
//! # }
//! ```
//!
//! Each database is a feature: `sqlite` (the default), `postgres` and `mysql`.

#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "mysql")),
    allow(dead_code, reason = "each dialect uses its own part of the shared SQL code")
)]

mod dialect;
mod error;
mod options;
mod schema;
mod sql;
mod store;

pub use sea_orm;

pub use crate::{
    error::{DatabaseError, Error},
    options::StoreOptions,
    store::SeaOrmStore,
};
