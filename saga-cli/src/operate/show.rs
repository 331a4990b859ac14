//! `cargo saga show`: prints one saga's status, timeline, state and hints.

use clap::Args;
use saga_core::{
    Failure, HistoryEntry, Printable, Timestamp,
    operate::{
        ActionKind, JsonDiff, Report, SagaLock,
        format::{age, truncate, waiting},
    },
};

use super::{
    database::Database,
    find::{Target, status_text},
    output::{Output, table},
};

const ENTRIES_SHOWN: usize = 50;
const VALUES_SHOWN: usize = 50;
const MAX_LIST_CHARS: usize = 500;

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    target: Target,
    /// Show the whole of a long timeline or state
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: Database,
}

impl Show {
    pub async fn run(self) -> anyhow::Result<()> {
        let inspector = self.database.engine().await?.inspector();
        let report = inspector.report(&self.target.find(&inspector).await?).await?;
        let limit = |usual| if self.all { usize::MAX } else { usual };
        self.output.print(&report, || {
            let mut sections = vec![facts(&report, inspector.now())];
            if !report.outlook.is_empty() {
                let outlook =
                    report.outlook.iter().map(|(action, then)| [name_of(action), then.clone()]);
                sections.push(table(Some(["ACTION", "WHAT WOULD FOLLOW"]), outlook));
            }
            if !report.history.entries.is_empty() {
                sections.push(timeline(&report.history.entries, limit(ENTRIES_SHOWN)));
            }
            sections.push(state(&report, limit(VALUES_SHOWN)));
            if !report.hints.is_empty() {
                let hints = report.hints.iter().map(|(name, value)| [name.clone(), value.clone()]);
                sections.push(table(Some(["HINT", "VALUE"]), hints));
            }
            sections.join("\n\n")
        })
    }
}

/// The names as one short line, unless there are none.
pub fn listed(names: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    (!names.is_empty()).then(|| truncate(&names.join(", "), MAX_LIST_CHARS))
}

fn name_of(action: &ActionKind) -> String {
    action.to_string().replace('_', " ")
}

fn facts(report: &Report, now: Timestamp) -> String {
    let saga = &report.summary;
    let failure = |why: &Failure| {
        let details = why.details().iter().map(|(name, value)| format!("{name}={value}"));
        format!("{why}{}", listed(details).map(|all| format!(" [{all}]")).unwrap_or_default())
    };
    let lock = |lock: &SagaLock| match &lock.behind {
        Some(other) => format!("{} (behind {other})", lock.name),
        None => format!("{} ({})", lock.name, if lock.held { "held" } else { "next" }),
    };
    let branches: usize = report.forks.iter().map(|fork| fork.branches.len()).sum();
    let unfinished: usize = report.forks.iter().map(|fork| fork.unfinished).sum();
    let root = saga.root.as_ref().unwrap_or(&saga.id);
    let forked = || format!("{unfinished} of {branches} unfinished: cargo saga list --root {root}");
    let actions = report.actions.iter().map(name_of);
    let is_held = report.held_by.is_some();
    let must_choose = is_held && report.choices.len() > 1;
    let facts = [
        ("Key", Some(saga.business_key.clone())),
        ("Saga", Some(format!("{} v{}", saga.saga, saga.version))),
        ("Id", Some(saga.id.to_string())),
        ("Branch of", report.parent.as_ref().map(ToString::to_string)),
        ("Status", Some(status_text(saga))),
        ("Step", saga.step.clone()),
        ("Started", Some(format!("{} ({} ago)", saga.created_at, age(now.since(saga.created_at))))),
        ("Deadline", report.deadline.map(|deadline| deadline.to_string())),
        ("Waits for", report.waiting.map(|what| waiting(what, now))),
        ("Service", report.awaited_service().map(str::to_owned)),
        ("Locks", listed(report.locks.iter().map(lock))),
        ("Held by", report.held_by.clone()),
        ("Stopped", report.stopped.as_ref().map(failure)),
        ("Turned back", report.failure.as_ref().map(failure)),
        ("Will turn back", report.pending_cancel.as_ref().map(failure)),
        ("Stranded", report.stranded.clone()),
        ("Listener", report.listener_error.as_ref().map(|error| format!("parked: {error}"))),
        (
            "Stuck",
            report.store_error.as_ref().map(|error| format!("the store fails for it: {error}")),
        ),
        ("Mismatch", report.mismatch.clone()),
        ("Unanswered", listed(&report.unanswered)),
        ("Branches", (branches > 0).then(forked)),
        ("Step key", report.key.as_ref().map(ToString::to_string)),
        ("Forward key", report.forward_key.as_ref().map(ToString::to_string)),
        ("Resume token", report.resume_token.as_ref().map(ToString::to_string)),
        ("In place", if is_held { listed(&report.standing_effects) } else { None }),
        ("Ways on", if must_choose { listed(&report.choices) } else { None }),
        ("Actions", listed(actions)),
        ("No cancel", report.cancel_refused.clone()),
        ("Situation", (!report.actions.is_empty()).then(|| report.situation.clone())),
    ];
    table(None, facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])))
}

fn timeline(entries: &[HistoryEntry], limit: usize) -> String {
    let skipped = entries.len().saturating_sub(limit);
    let row = |entry: &HistoryEntry| {
        let step = entry.step.clone().unwrap_or_default();
        [entry.at.to_string(), entry.status.to_string(), step, entry.what.to_string()]
    };
    let table = table(Some(["TIME", "STATUS", "STEP", "WHAT"]), entries[skipped..].iter().map(row));
    if skipped == 0 { table } else { format!("{table}\n({skipped} earlier entries: add --all)") }
}

fn state(report: &Report, limit: usize) -> String {
    if let Some(why) = &report.withheld {
        return Printable(&why.to_string()).to_string();
    }
    let Some(state) = &report.state else { return "The stored state is not JSON.".to_owned() };
    let values = JsonDiff::between(None, state, limit);
    let rows =
        values.changes.into_iter().map(|value| [value.path, value.after.unwrap_or_default()]);
    let table = table(Some(["STATE", "VALUE"]), rows);
    if values.more { format!("{table}\n(more values: add --all or --json)") } else { table }
}
