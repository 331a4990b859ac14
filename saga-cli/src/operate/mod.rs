//! The operator commands. They work from the stored graphs, without the application's code.

mod act;
mod catalog;
mod database;
mod erase;
mod exit;
mod find;
mod flows;
mod keys;
mod locks;
mod output;
mod purge;
mod retry;
mod schema;
mod serve;
mod service;
mod show;

use clap::Subcommand;

pub use self::exit::{EXIT_CODES, report};

#[derive(Subcommand)]
pub enum Command {
    /// List sagas, newest first
    List(find::List),
    /// Show one saga: where it stands and why, its timeline and its state
    Show(show::Show),
    /// Turn a saga back, and undo what it has done
    Cancel(act::Act),
    /// Try a stopped or backing-off step, or a parked listener, again now
    Retry(retry::Retry),
    /// Keep retries and other people away from a saga, and print the hold's token
    Hold(act::Hold),
    /// End a hold, changing nothing
    Release(act::EndHold),
    /// End a hold by saying what became of the current step
    Mark(act::Mark),
    /// End a hold by closing the saga for good, with its effects left in place
    Resolve(act::EndHold),
    /// Send a callback to the step that a saga waits at
    Resume(act::Resume),
    /// Clear a mismatch, and the callbacks that no step took
    Dismiss(act::Act),
    /// List the services that steps call, or pause or resume one
    #[command(subcommand)]
    Service(service::Service),
    /// List the locks, with who holds each and who waits
    Locks(locks::Locks),
    /// List the choreographed flows that have stalled, or show the events of one
    Flows(flows::Flows),
    /// Print a saga's stored graph
    Graph(catalog::Graph),
    /// List the stored versions, and how many sagas still need each
    Versions(catalog::Versions),
    /// Delete sagas that ended long ago
    Purge(purge::Purge),
    /// Remove the data of finished sagas, and keep only what stops them from running again
    Erase(erase::Erase),
    /// Make a key, see which are in use, or re-encrypt. Every command reads its keys from SAGA_KEYS
    #[command(subcommand)]
    Keys(keys::Keys),
    /// Print the SQL that creates the tables, or migrates them
    Schema(schema::Schema),
    /// Migrate the tables to this release's format, which stops any node of an older release
    Migrate(schema::Migrate),
    /// Serve the web console
    Serve(serve::Serve),
}

impl Command {
    #[tokio::main]
    pub async fn run(self) -> anyhow::Result<()> {
        use saga_core::operate::HoldExit;
        match self {
            Self::List(list) => list.run().await,
            Self::Show(show) => show.run().await,
            Self::Cancel(act) => act.cancel().await,
            Self::Retry(retry) => retry.run().await,
            Self::Hold(hold) => hold.run().await,
            Self::Release(end) => end.run(HoldExit::Release).await,
            Self::Mark(mark) => mark.run().await,
            Self::Resolve(end) => end.run(HoldExit::Resolve).await,
            Self::Resume(resume) => resume.run().await,
            Self::Dismiss(act) => act.dismiss().await,
            Self::Service(service) => service.run().await,
            Self::Locks(locks) => locks.run().await,
            Self::Flows(flows) => flows.run().await,
            Self::Graph(graph) => graph.run().await,
            Self::Versions(versions) => versions.run().await,
            Self::Purge(purge) => purge.run().await,
            Self::Erase(erase) => erase.run().await,
            Self::Keys(keys) => keys.run().await,
            Self::Schema(schema) => schema.run(),
            Self::Migrate(migrate) => migrate.run().await,
            Self::Serve(serve) => serve.run().await,
        }
    }
}
