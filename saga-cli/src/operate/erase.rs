//! `cargo saga erase`: removes the data of finished sagas.

use clap::Args;
use saga_core::{
    Printable,
    operate::{EraseReport, Filter, Inspector, Search, Selection},
};

use super::{
    act::OperatorName,
    database::Database,
    exit::UserError,
    find::{Conditions, Target, saga_table},
    output::Output,
};

const SAGAS_SHOWN: usize = 50;

#[derive(Args)]
pub struct Erase {
    /// One saga's id or business key. Without it, every saga that meets the conditions
    #[arg(value_name = "ID_OR_KEY")]
    text: Option<String>,
    /// Only the sagas that need this key or this tenant's keys, which are gone for good. Unfinished
    /// ones are closed, with their effects left in place
    #[arg(long, value_name = "NAME")]
    destroyed_key: Option<String>,
    /// Say what would be erased, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Confirm that the data is to go for good
    #[arg(long, short, required_unless_present = "dry_run")]
    yes: bool,
    /// Why, for the journal. It stays, so leave personal data out of it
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

impl Erase {
    pub async fn run(self) -> anyhow::Result<()> {
        let search = self.conditions.search()?;
        if search == Search::default() && self.text.is_none() && self.destroyed_key.is_none() {
            let hint =
                "say which sagas: give an id, a business key, or a condition such as --where";
            Err(UserError::Usage(hint.into()))?;
        }
        let name = if self.dry_run { "dry run".to_owned() } else { self.by.name()? };
        let engine = self.database.engine().await?;
        let inspector = engine.inspector();
        let selection = self.select(&inspector, search).await?;
        let mut erase =
            engine.operator(name).erase(selection, self.reason.as_deref().unwrap_or("dry run"));
        if let Some(key) = &self.destroyed_key {
            erase = erase.destroyed_key(key);
        }
        let report = if self.dry_run { erase.dry_run() } else { erase }.await?;
        if let Some(key) = self.destroyed_key.as_ref().filter(|_| report == EraseReport::default())
        {
            let key = Printable(key);
            Err(UserError::NotFound(format!(
                "no saga needs the key `{key}`: see `cargo saga keys list`"
            )))?;
        }
        self.output.print(&report, || self.describe(&inspector, &report))?;
        if let Some(first) = report.refused.first() {
            Err(UserError::Refused(format!(
                "the sagas that have not ended keep their data: `{}`, of {} in all",
                Printable(&first.business_key),
                report.refused.len()
            )))?;
        }
        Ok(())
    }

    /// A search would fall back on indexed values, and a mistyped key must not erase a customer.
    async fn select(&self, inspector: &Inspector, search: Search) -> anyhow::Result<Selection> {
        let Some(text) = self.text.clone() else { return Ok(inspector.select(&search).await?) };
        let saga = self.conditions.saga.clone();
        if search != Search::default().saga(saga.clone().unwrap_or_default()) {
            Err(UserError::Usage("give either one saga or conditions, and not both".into()))?;
        }
        Ok(Filter::default().id(Target { text, saga }.find(inspector).await?).into())
    }

    fn describe(&self, inspector: &Inspector, report: &EraseReport) -> String {
        let EraseReport { erased, refused, already_erased, branches, dead_letters, .. } = report;
        let verb = if self.dry_run { "Would erase" } else { "Erased" };
        let mut sections = vec![format!(
            "{verb} sagas: {}. With them, branches: {branches}, dead letters: {dead_letters}.",
            erased.len()
        )];
        if *already_erased > 0 {
            sections[0] += &format!(" Erased before: {already_erased}.");
        }
        if !erased.is_empty() {
            sections.push(saga_table(inspector, &erased[..erased.len().min(SAGAS_SHOWN)]));
        }
        if erased.len() > SAGAS_SHOWN {
            sections.push(format!("({} more: add --json)", erased.len() - SAGAS_SHOWN));
        }
        if !refused.is_empty() {
            let why = "Refused, because they or their branches are unfinished, need a person, or \
                owe their listener a notice:";
            sections.push(format!("{why}\n{}", saga_table(inspector, refused)));
        }
        sections.join("\n\n")
    }
}
