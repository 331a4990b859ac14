//! `cargo saga list`, and the arguments with which other commands choose sagas: `Target` for one,
//! and `Conditions` for many.

use clap::Args;
use saga_core::{
    Printable, SagaId,
    operate::{Inspector, Search, Summary, format::age},
};

use super::{
    database::Database,
    exit::UserError,
    output::{Output, table},
};

#[derive(Args)]
pub struct Target {
    /// The saga's id or business key
    #[arg(value_name = "ID_OR_KEY")]
    pub text: String,
    /// The saga's name, if several have this business key
    #[arg(long, value_name = "NAME")]
    pub saga: Option<String>,
}

impl Target {
    /// An id wins over a business key that is spelt the same.
    pub async fn find(&self, inspector: &Inspector) -> anyhow::Result<SagaId> {
        let mut found = inspector.lookup(&self.text).await?;
        let text = Printable(&self.text);
        if let Some(name) = &self.saga {
            let name = inspector.saga_name(name).await?;
            found.retain(|saga| saga.saga == name);
        }
        match found.as_slice() {
            [] => Err(UserError::NotFound(format!("no saga has the id or business key `{text}`")))?,
            [first, rest @ ..] if rest.is_empty() || first.id.as_str() == self.text.trim() => {
                Ok(first.id.clone())
            }
            _ => Err(UserError::Usage(format!(
                "several sagas have the business key `{text}`: give an id, or --saga\n{}",
                saga_table(inspector, &found)
            )))?,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Conditions")]
pub struct Conditions {
    /// The saga's name
    #[arg(long, value_name = "NAME")]
    pub saga: Option<String>,
    /// An indexed field of the state, and its value, such as customer=c-17
    #[arg(long = "where", value_name = "FIELD=VALUE")]
    field: Option<String>,
    /// Any of these statuses, such as running,failed-manual. needs-person is the whole queue
    #[arg(long)]
    status: Vec<String>,
    /// The step at which it last waited, stopped or changed hands
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// The saga's version
    #[arg(long, value_name = "N")]
    version: Option<String>,
    /// Started at least this long ago, such as 15m or "2 days"
    #[arg(long, value_name = "AGE")]
    older_than: Option<String>,
    /// Started at most this long ago
    #[arg(long, value_name = "AGE")]
    newer_than: Option<String>,
    /// The branches under this saga
    #[arg(long, value_name = "ID")]
    root: Option<String>,
}

impl Conditions {
    /// An empty value is most likely an unset shell variable, and must not match everything.
    pub fn search(&self) -> Result<Search, UserError> {
        let given = |flag: &str, value: &Option<String>| match value {
            Some(text) if text.trim_matches([' ', ',']).is_empty() => {
                Err(UserError::Usage(format!("--{flag} is empty")))
            }
            value => Ok(value.clone().unwrap_or_default()),
        };
        let statuses = if self.status.is_empty() { None } else { Some(self.status.join(",")) };
        Ok(Search::default()
            .saga(given("saga", &self.saga)?)
            .field(given("where", &self.field)?)
            .status(given("status", &statuses)?)
            .step(given("step", &self.step)?)
            .version(given("version", &self.version)?)
            .older_than(given("older-than", &self.older_than)?)
            .newer_than(given("newer-than", &self.newer_than)?)
            .root(given("root", &self.root)?))
    }
}

#[derive(Args)]
pub struct List {
    /// Only sagas with this id or business key
    #[arg(value_name = "ID_OR_KEY")]
    text: Option<String>,
    /// List the oldest first
    #[arg(long)]
    oldest: bool,
    /// The size of a page, up to 1000
    #[arg(long, default_value = "50", value_name = "N")]
    limit: String,
    /// Where the page begins, as the page before says
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    conditions: Conditions,
    #[command(flatten)]
    database: Database,
}

impl List {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut search = self
            .conditions
            .search()?
            .id_or_key(self.text.unwrap_or_default())
            .limit(self.limit)
            .after(self.after.unwrap_or_default());
        if self.oldest {
            search = search.oldest_first();
        }
        let inspector = self.database.engine().await?.inspector();
        let found = inspector.search(&search).await?;
        self.output.print(&found, || match &found.next {
            _ if found.sagas.is_empty() => "No saga matches.".to_owned(),
            None => saga_table(&inspector, &found.sagas),
            Some(next) => {
                format!("{}\n\nFor more, add --after {next}", saga_table(&inspector, &found.sagas))
            }
        })
    }
}

/// The status, followed by whether the saga is waiting or flagged.
pub fn status_text(saga: &Summary) -> String {
    let flag = |set, name| if set { name } else { "" };
    format!("{}{}{}", saga.status, flag(saga.waiting, ", waiting"), flag(saga.flagged, ", flagged"))
}

pub fn saga_table(inspector: &Inspector, sagas: &[Summary]) -> String {
    let row = |saga: &Summary| {
        [
            format!("{}{}", saga.business_key, if saga.root.is_some() { " (branch)" } else { "" }),
            status_text(saga),
            format!("{} v{}", saga.saga, saga.version),
            saga.step.clone().unwrap_or_default(),
            age(inspector.now().since(saga.created_at)),
            saga.id.to_string(),
        ]
    };
    table(Some(["KEY", "STATUS", "SAGA", "STEP", "AGE", "ID"]), sagas.iter().map(row))
}
