//! `cargo saga graph` and `cargo saga versions`, which read the stored graphs.

use clap::{Args, ValueEnum};
use saga_core::{
    Printable,
    operate::{SearchError, VersionCount},
};

use super::{
    database::Database,
    exit::UserError,
    output::{Output, table},
};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Mermaid,
    #[value(alias = "graphviz")]
    Dot,
}

#[derive(Args)]
pub struct Graph {
    /// The saga's name
    saga: String,
    /// The saga's version. By default, the highest
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    /// The diagram language
    #[arg(long, default_value = "mermaid", ignore_case = true, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

impl Graph {
    pub async fn run(self) -> anyhow::Result<()> {
        let inspector = self.database.engine().await?.inspector();
        let name = match inspector.saga_name(&self.saga).await {
            Err(error @ SearchError::Invalid { .. }) => {
                Err(UserError::NotFound(error.to_string()))?
            }
            result => result?,
        };
        let mut graphs = inspector.graphs().await?;
        graphs.retain(|graph| graph.name == name);
        let version = self.version.or(graphs.last().map(|graph| graph.version)).unwrap_or_default();
        graphs.retain(|graph| graph.version == version);
        let name = Printable(&name);
        if graphs.is_empty() {
            Err(UserError::NotFound(format!("`{name}` has no stored version {version}")))?;
        } else if graphs.len() > 1 {
            eprintln!(
                "Version {version} was changed while unused, so it has {} graphs.",
                graphs.len()
            );
        }
        graphs.iter().try_for_each(|graph| {
            self.output.print(graph, || match self.format {
                Format::Mermaid => graph.mermaid(),
                Format::Dot => graph.dot(),
            })
        })
    }
}

#[derive(Args)]
pub struct Versions {
    /// Count finished sagas too, which reads a row for each
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

impl Versions {
    pub async fn run(self) -> anyhow::Result<()> {
        let inspector = self.database.engine().await?.inspector();
        let counts =
            if self.all { inspector.totals().await? } else { inspector.unfinished().await? };
        let row = |count: &VersionCount| {
            let statuses =
                count.by_status.iter().map(|(status, sagas)| format!("{sagas} {status}"));
            let statuses = statuses.collect::<Vec<_>>().join(", ");
            [count.saga.clone(), count.version.to_string(), count.total.to_string(), statuses]
        };
        let header =
            ["SAGA", "VERSION", if self.all { "TOTAL" } else { "UNFINISHED" }, "BY STATUS"];
        self.output.print(&counts, || table(Some(header), counts.iter().map(row)))
    }
}
