//! `cargo saga purge`.

use clap::Args;
use saga_console::__private::parse_age;

use super::{
    database::Database,
    exit::Mistake,
    output::{Output, Progress},
};

#[derive(Args)]
pub struct Purge {
    /// Delete sagas that ended at least this long ago, such as "90 days"
    #[arg(long, value_name = "AGE")]
    older_than: String,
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
        let (inspector, operator) = (engine.inspector(), engine.operator("purge"));
        let cutoff = inspector.now() - age;
        if !self.yes {
            Err(Mistake::Usage(format!(
                "this deletes, for good, every saga that ended before {cutoff}: add --yes to go ahead"
            )))?;
        }
        let (mut progress, mut purged) = (Progress::new(), 0);
        // The cut-off stays where it was, so that a busy store cannot keep this going.
        while let batch @ 1.. = operator.purge(inspector.now().since(cutoff)).await? {
            purged += batch;
            progress.show(|| format!("Purged {purged} sagas so far"));
        }
        drop(progress);
        self.output
            .print(&serde_json::json!({ "purged": purged }), || format!("Purged {purged} sagas."))
    }
}
