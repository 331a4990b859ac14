//! A fresh database for each measurement.

use std::{fmt, process, time::SystemTime};

use anyhow::Result;
use clap::ValueEnum;
use reqwest::Url;
use sea_orm::{ConnectionTrait, Database};
use tempfile::TempDir;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Backend {
    Postgres,
    Sqlite,
    Mysql,
    Memory,
}

impl Backend {
    fn variable(self) -> Option<&'static str> {
        match self {
            Self::Postgres => Some("SAGA_TEST_POSTGRES_URL"),
            Self::Mysql => Some("SAGA_TEST_MYSQL_URL"),
            Self::Sqlite | Self::Memory => None,
        }
    }

    /// Those of `wanted` that can be run here. It says which cannot.
    pub fn available(wanted: &[Self]) -> Vec<Self> {
        let is_there = |backend: &Self| {
            let missing = backend.variable().filter(|name| std::env::var_os(name).is_none());
            missing.inspect(|name| eprintln!("skipping {backend}: {name} is not set")).is_none()
        };
        wanted.iter().copied().filter(is_there).collect()
    }

    /// Runs `work` on an empty database, which is deleted afterwards.
    pub async fn fresh<T>(self, work: impl AsyncFnOnce(&str) -> Result<T>) -> Result<T> {
        let Some(variable) = self.variable() else {
            let folder = TempDir::new()?;
            let file = format!("sqlite://{}/bench.db?mode=rwc", folder.path().display());
            return work(if self == Self::Memory { "memory" } else { &file }).await;
        };
        let mut url = Url::parse(&std::env::var(variable)?)?;
        let server = Database::connect(url.as_str()).await?;
        let name = format!(
            "saga_bench_{}_{}",
            process::id(),
            SystemTime::UNIX_EPOCH.elapsed()?.as_millis()
        );
        server.execute_unprepared(&format!("CREATE DATABASE {name}")).await?;
        url.set_path(&name);
        // Every engine gets the same plain connection.
        url.query_pairs_mut()
            .append_pair("sslmode", if self == Self::Mysql { "disabled" } else { "disable" });
        let result = work(url.as_str()).await;
        let force = if self == Self::Postgres { " WITH (FORCE)" } else { "" };
        server.execute_unprepared(&format!("DROP DATABASE {name}{force}")).await?;
        result
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Postgres => "PostgreSQL",
            Self::Sqlite => "SQLite",
            Self::Mysql => "MySQL",
            Self::Memory => "memory",
        })
    }
}
