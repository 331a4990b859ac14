//! `cargo saga purge`: deletes the sagas that ended long ago, a batch at a time.

use clap::Args;
use saga_core::{Printable, operate::parse_age};

use super::{
    database::Database,
    exit::UserError,
    output::{Output, Progress},
    show::listed,
};

#[derive(Args)]
pub struct Purge {
    /// Delete sagas that ended at least this long ago, such as "90 days"
    #[arg(long, value_name = "AGE")]
    older_than: String,
    /// Only sagas of this name, which may be given several times. Without it, those of every
    /// application that shares the tables
    #[arg(long, value_name = "NAME")]
    saga: Vec<String>,
    /// Confirm that they are to be deleted for good, which frees their business keys
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

impl Purge {
    pub async fn run(self) -> anyhow::Result<()> {
        let age = parse_age(&self.older_than)?;
        let engine = self.database.engine().await?;
        let inspector = engine.inspector();
        let operator = engine.operator("purge");
        let cutoff = inspector.now() - age;
        let mut names = Vec::new();
        for typed in &self.saga {
            names.push(inspector.saga_name(typed).await?);
        }
        if names.is_empty() {
            names.extend(inspector.graphs().await?.into_iter().map(|graph| graph.name));
            names.dedup();
        }
        if !self.yes {
            let names = listed(names.iter().map(|name| Printable(name))).unwrap_or_default();
            Err(UserError::Usage(format!(
                "this deletes, for good, every saga that ended before {cutoff} ({names}): add --yes to go ahead"
            )))?;
        }
        let mut progress = Progress::new();
        let mut purged = 0;
        // Every batch has the same cut-off. If it moved with the clock, the loop might never end.
        while let batch @ 1.. = operator.purge_named(&names, inspector.now().since(cutoff)).await? {
            purged += batch;
            progress.show(|| format!("Purged {purged} sagas so far"));
        }
        drop(progress);
        self.output
            .print(&serde_json::json!({ "purged": purged }), || format!("Purged {purged} sagas."))
    }
}
