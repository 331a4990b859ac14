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
//! Each database is a feature: `sqlite` (the default), `postgres` and `mysql`. The feature
//! `encryption` encrypts what is stored.
//!
//! The same tables serve the other side of a step, with or without an engine. A [`Barrier`] makes an
//! operation safe to repeat and to undo, and [`Messaging`] carries steps and events over a broker.

#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "mysql", feature = "encryption")),
    allow(dead_code, unused_imports, reason = "each feature uses its own part of the shared code")
)]

mod barrier;
mod connections;
mod dialect;
mod encryption;
mod error;
mod flow;
mod messaging;
mod options;
mod outbox;
mod retention;
mod schema;
mod sql;
mod store;

pub use saga_core::transport::{
    EVENTS, Incoming, Receipt, Subscription, Transport, TransportError,
};
pub use sea_orm;

#[cfg(feature = "encryption")]
pub use crate::encryption::{
    key::{InvalidKey, Key, Keys},
    keyring::Keyring,
    reencrypt::Reencryption,
    usage::KeyUsage,
};
pub use crate::{
    barrier::{Barrier, BarrierError, Compensation, Reply, Undone},
    error::{DatabaseError, Error},
    flow::{Choreography, Subscriber, projection::Flows},
    messaging::{
        Messaging, MessagingBuilder, Participant,
        error::{MessagingError, SetAside},
    },
    options::StoreOptions,
    outbox::dead_letters::DeadLetter,
    schema::MigrationProgress,
    store::SeaOrmStore,
};
