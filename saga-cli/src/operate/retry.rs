//! `cargo saga retry`, for one saga or for all that match.

use std::num::NonZeroU32;

use clap::Args;
use saga_core::{
    Timestamp,
    operate::{BulkRetry, BulkRetryOptions, HoldExit},
};

use super::{
    act::{Act, EndHold, OperatorName},
    database::Database,
    find::{Conditions, Target},
    output::{Output, Progress},
};

const DEFAULT_RATE: NonZeroU32 = NonZeroU32::new(BulkRetryOptions::DEFAULT_PER_SECOND).unwrap();
const BULK_ONLY: [&str; 11] = [
    "all",
    "as_of",
    "field",
    "dry_run",
    "rate",
    "status",
    "step",
    "version",
    "older_than",
    "newer_than",
    "root",
];

#[derive(Args)]
pub struct Retry {
    /// The saga's id or business key
    #[arg(value_name = "ID_OR_KEY", required_unless_present = "all", conflicts_with_all = BULK_ONLY)]
    text: Option<String>,
    /// The token that `hold` printed, if the saga is held
    #[arg(long, conflicts_with = "all")]
    token: Option<String>,
    /// Retry every saga that meets the conditions, oldest first
    #[arg(long)]
    all: bool,
    /// With --all: count what would be retried, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// With --all: leave out the sagas that have changed since the dry run which printed this
    #[arg(long, value_name = "MOMENT")]
    as_of: Option<i64>,
    /// Act only if the saga is still in this situation, as `show` printed it
    #[arg(long, value_name = "SITUATION", conflicts_with = "all")]
    seen: Option<String>,
    /// With --all: at most this many sagas a second
    #[arg(long, default_value_t = DEFAULT_RATE, value_name = "N")]
    rate: NonZeroU32,
    /// Why, for the journal
    #[arg(long, short, required_unless_present = "dry_run")]
    reason: Option<String>,
    #[command(flatten)]
    by: OperatorName,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    conditions: Conditions,
    #[command(flatten)]
    database: Database,
}

impl Retry {
    pub async fn run(mut self) -> anyhow::Result<()> {
        let reason = self.reason.take().unwrap_or_default();
        let Some(text) = self.text else { return self.all(&reason).await };
        let Self { by, output, database, conditions, .. } = self;
        let target = Target { text, saga: conditions.saga };
        let act = Act { target, reason, seen: self.seen, by, output, database };
        match self.token {
            Some(token) => EndHold { token, act }.run(HoldExit::Retry).await,
            None => act.retry().await,
        }
    }

    async fn all(self, reason: &str) -> anyhow::Result<()> {
        let search = self.conditions.search()?;
        let name = if self.dry_run { String::new() } else { self.by.name()? };
        let engine = self.database.engine().await?;
        let operator = engine.operator(name);
        let moment = self.as_of.map_or(engine.inspector().now(), Timestamp::from_millis);
        let selection = match self.as_of {
            Some(_) => engine.inspector().select_as_of(&search, moment).await?,
            None => engine.inspector().select(&search).await?,
        };
        let verb = if self.dry_run { "Would retry" } else { "Retried" };
        let summary =
            |done: BulkRetry| format!("{verb} {} of {} matching sagas", done.retried, done.matched);
        let mut progress = Progress::new();
        let show = move |done| progress.show(|| summary(done) + " so far");
        let options = BulkRetryOptions::new(reason)
            .per_second(self.rate.get())
            .dry_run(self.dry_run)
            .on_progress(show);
        let done = operator.retry_all(selection, options).await?;
        let as_of = moment.as_millis();
        let json =
            serde_json::json!({ "matched": done.matched, "retried": done.retried, "as_of": as_of });
        self.output.print(&json, || match self.dry_run && done.retried > 0 {
            true => format!("{}. To retry no others, add --as-of {as_of}", summary(done)),
            false => summary(done) + ".",
        })
    }
}
