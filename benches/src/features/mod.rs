//! Each feature and interface, held against its target.

mod idle;
mod loads;
mod macros;
mod messages;
mod network;
mod operating;
mod pressure;
mod reaching;
pub mod recovery;
mod stored;
pub mod verdict;

use anyhow::Result;
use clap::ValueEnum;

use self::verdict::{Target, Verdicts};
use crate::{child::Effort, database::Backend};

#[derive(clap::Args)]
pub struct Options {
    /// Only these. By default, all.
    features: Vec<Feature>,
    /// Only these stores.
    #[arg(long, value_delimiter = ',', default_value = "postgres,sqlite")]
    stores: Vec<Backend>,
    #[command(flatten)]
    effort: Effort,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Feature {
    /// A listener, metrics and spans; blocking executors; pause and resume.
    Overheads,
    /// Forks of 10 to 10,000 branches.
    Forks,
    /// Long sagas, large states and slow steps.
    Sizes,
    /// An encrypted store.
    Encryption,
    /// The barrier, and remote steps over NATS.
    Messages,
    /// A database 2 ms away, and three nodes.
    Network,
    /// A million stored sagas, and the console, its API and the command line over them.
    Stored,
    /// A search by an indexed field and a correlated callback, among a million sagas.
    Reaching,
    /// Locks, rates, and backlogs that wait.
    Pressure,
    /// Taking over 10,000 sagas from a killed process.
    Recovery,
    /// An engine with nothing to do.
    Idle,
    /// `cargo check` of a long saga.
    Macros,
}

/// One feature's measurements on one store.
struct Trial<'a> {
    backend: Backend,
    effort: Effort,
    table: &'a Verdicts,
}

impl Trial<'_> {
    fn row(&self, what: &str, figure: f64, target: impl Into<Option<Target>>) {
        self.table.row(what, self.backend, figure, target);
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let (backends, table) = (Backend::available(&options.stores), Verdicts::begin());
    let all = options.features.is_empty();
    for feature in if all { Feature::value_variants() } else { &options.features } {
        for (position, &backend) in backends.iter().enumerate() {
            let trial = Trial { backend, effort: options.effort, table: &table };
            match feature {
                Feature::Overheads => loads::overheads(&trial).await?,
                Feature::Forks => loads::forks(&trial).await?,
                Feature::Sizes => loads::sizes(&trial).await?,
                Feature::Macros if position == 0 => macros::check_time(&table).await?,
                Feature::Macros => {}
                _ if backend == Backend::Memory => {}
                Feature::Encryption => loads::encryption(&trial).await?,
                Feature::Messages => messages::measure(&trial).await?,
                Feature::Network if backend == Backend::Sqlite => {}
                Feature::Network => network::measure(&trial).await?,
                Feature::Stored => stored::measure(&trial).await?,
                Feature::Reaching => reaching::measure(&trial).await?,
                Feature::Pressure => pressure::measure(&trial).await?,
                Feature::Recovery => recovery::measure(&trial).await?,
                Feature::Idle => idle::measure(&trial).await?,
            }
        }
    }
    Ok(())
}
