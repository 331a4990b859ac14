//! The command line that every runner accepts.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

/// What to measure, and for how long.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The URL of a fresh, empty database; `sqlite` for a temporary file; or `memory`.
    #[arg(long, value_name = "URL|sqlite|memory")]
    pub store: Store,
    /// How many sagas run at once.
    #[arg(long, value_name = "N", default_value = "64")]
    pub in_flight: NonZeroU32,
    /// Fail the last step of every saga, so that three compensations run.
    #[arg(long)]
    pub compensating: bool,
    /// How long to run before measuring.
    #[arg(long, value_name = "SECS", default_value = "2", value_parser = seconds)]
    pub warmup: Duration,
    /// How long to measure.
    #[arg(long, value_name = "SECS", default_value = "8", value_parser = seconds)]
    pub seconds: Duration,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// Where the engine keeps its sagas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Store {
    /// A fresh, empty database.
    Url(String),
    /// A temporary SQLite file, which the runner creates.
    Sqlite,
    /// No database.
    Memory,
}

impl FromStr for Store {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "sqlite" => Ok(Self::Sqlite),
            "memory" => Ok(Self::Memory),
            url if url.contains("://") => Ok(Self::Url(url.to_owned())),
            _ => Err("expected a database URL, `sqlite` or `memory`"),
        }
    }
}
