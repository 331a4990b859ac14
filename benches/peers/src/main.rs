//! Runs the order workload on another engine, and prints one measurement as a line of JSON.
//!
//! Each peer's module states its settings and how its work differs from the SDK's.
//!
//! The PostgreSQL peers use TLS when the server offers it, which costs throughput. Give every
//! engine in a comparison the same `sslmode`.

mod bare;
mod database;
mod dbos;
mod duroxide;
mod steno;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};
use saga_bench_load::Args;

use crate::database::Database;

/// Runs the order workload on another engine.
#[derive(Parser)]
struct Command {
    peer: Peer,
    #[command(flatten)]
    args: Args,
}

#[derive(Clone, Copy, ValueEnum)]
enum Peer {
    /// DBOS Transact, on PostgreSQL.
    Dbos,
    /// Duroxide, on SQLite.
    Duroxide,
    /// Steno, in memory.
    Steno,
    /// Group-committed writes with no engine, on PostgreSQL or SQLite.
    Bare,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Command { peer, args } = Command::parse();
    let scratch = tempfile::tempdir()?;
    let measurement = match (peer, Database::resolve(&args.store, scratch.path())?) {
        (Peer::Dbos, Database::Postgres(url)) => dbos::measure(&url, &args).await,
        (Peer::Dbos, _) => bail!("dbos needs a PostgreSQL URL"),
        (Peer::Duroxide, Database::Sqlite(url)) => duroxide::measure(&url, &args).await,
        (Peer::Duroxide, _) => bail!("duroxide needs `--store sqlite` or a SQLite URL"),
        (Peer::Steno, Database::Memory) => steno::measure(&args).await,
        (Peer::Steno, _) => bail!("steno needs `--store memory`"),
        (Peer::Bare, Database::Postgres(url)) => bare::measure::<bare::Postgres>(&url, &args).await,
        (Peer::Bare, Database::Sqlite(url)) => bare::measure::<bare::Sqlite>(&url, &args).await,
        (Peer::Bare, Database::Memory) => bail!("bare needs PostgreSQL or SQLite"),
    }?;
    println!("{measurement}");
    Ok(())
}
