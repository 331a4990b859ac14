//! Acting on one saga.

use clap::{Args, ValueEnum};
use saga_core::{
    Engine, Printable, SagaId,
    operate::{HoldExit, Operator, Summary},
};
use serde::Serialize;

use super::{
    database::Database,
    exit::Mistake,
    find::{Target, standing},
    output::Output,
    show::listed,
};

/// The name that the journal records.
#[derive(Args)]
pub struct Who {
    /// Who acts, for the journal. By default, the user who is logged in
    #[arg(long, env = "SAGA_OPERATOR", value_name = "NAME")]
    by: Option<String>,
}

impl Who {
    pub fn name(&self) -> Result<String, Mistake> {
        let logged_in = || ["USER", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
        let unknown = || Mistake::Usage("say who you are: give --by, or set SAGA_OPERATOR".into());
        self.by
            .clone()
            .or_else(logged_in)
            .filter(|name| !name.trim().is_empty())
            .ok_or_else(unknown)
    }
}

#[derive(Args)]
pub struct Act {
    #[command(flatten)]
    pub target: Target,
    /// Why, for the journal
    #[arg(long, short)]
    pub reason: String,
    #[command(flatten)]
    pub who: Who,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub database: Database,
}

/// What an action gave, besides a new status.
#[derive(Default, Serialize)]
struct Yield {
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_token: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    abandoned: Vec<String>,
}

#[derive(Serialize)]
struct Done {
    saga: Summary,
    #[serde(flatten)]
    gave: Yield,
}

impl Act {
    pub async fn cancel(self) -> anyhow::Result<()> {
        self.simply("Cancelled", Operator::cancel).await
    }

    pub async fn retry(self) -> anyhow::Result<()> {
        self.simply("Retried", Operator::retry).await
    }

    pub async fn dismiss(self) -> anyhow::Result<()> {
        self.simply("Dismissed the mismatch of", Operator::dismiss).await
    }

    async fn simply(
        self,
        did: &str,
        action: impl AsyncFnOnce(&Operator, &SagaId, &str) -> Result<(), saga_core::Error>,
    ) -> anyhow::Result<()> {
        let (engine, operator, id) = self.open().await?;
        action(&operator, &id, &self.reason).await?;
        self.tell(&engine, &id, did, Yield::default()).await
    }

    async fn open(&self) -> anyhow::Result<(Engine, Operator, SagaId)> {
        let (name, engine) = (self.who.name()?, self.database.engine().await?);
        let id = self.target.find(&engine.inspector()).await?;
        Ok((engine.clone(), engine.operator(name), id))
    }

    async fn tell(
        &self,
        engine: &Engine,
        id: &SagaId,
        did: &str,
        gave: Yield,
    ) -> anyhow::Result<()> {
        let inspector = engine.inspector();
        let report = inspector.report(id).await?;
        let saga = report.summary;
        let key = Printable(&saga.business_key);
        let mut lines = vec![format!("{did} {key}. It is now {}.", standing(&saga))];
        if let Some(steps) = listed(&gave.abandoned) {
            lines.push(format!("Left in place: {}", Printable(&steps)));
        }
        if let Some(token) = &gave.hold_token {
            let effects = listed(&report.standing_effects);
            lines.extend(effects.map(|steps| format!("In place: {}", Printable(&steps))));
            lines.push(format!(
                "End the hold with retry, mark, resolve or release, and --token {token}"
            ));
        }
        if saga.status.is_active() && inspector.nodes().await?.is_empty() {
            eprintln!("No node holds a lease: the saga goes on when the application runs.");
        }
        self.output.print(&Done { saga, gave }, || lines.join("\n"))
    }
}

#[derive(Args)]
pub struct Hold {
    /// Take it even if somebody has it. Their token stops working
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    act: Act,
}

impl Hold {
    pub async fn run(self) -> anyhow::Result<()> {
        let ((engine, operator, id), reason) = (self.act.open().await?, &self.act.reason);
        let token = if self.take_over {
            operator.take_over(&id, reason).await?
        } else {
            operator.hold(&id, reason).await?
        };
        let gave = Yield { hold_token: Some(token.as_str().to_owned()), ..Yield::default() };
        self.act.tell(&engine, &id, "Took the hold on", gave).await
    }
}

#[derive(Args)]
pub struct Exit {
    /// The token that `hold` printed
    #[arg(long)]
    pub token: String,
    #[command(flatten)]
    pub act: Act,
}

impl Exit {
    pub async fn run(self, exit: HoldExit) -> anyhow::Result<()> {
        let (engine, operator, id) = self.act.open().await?;
        let token = self.token.as_str().into();
        let abandoned = operator.end_hold(&id, &token, exit, &self.act.reason).await?;
        let gave = Yield { abandoned, ..Yield::default() };
        self.act.tell(&engine, &id, "Ended the hold on", gave).await
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Verdict {
    /// The step happened
    Applied,
    /// The step did not happen, and the saga goes back without it
    #[value(alias = "not_applied")]
    NotApplied,
    /// The compensation was done by hand
    Undone,
}

#[derive(Args)]
pub struct Mark {
    /// What became of the current step
    #[arg(ignore_case = true)]
    verdict: Verdict,
    /// What follows, if the step has several ways on: a step's name, or `end`
    #[arg(long, value_name = "STEP")]
    next: Option<String>,
    #[command(flatten)]
    exit: Exit,
}

impl Mark {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { verdict, next, exit } = self;
        exit.run(match verdict {
            Verdict::Applied => HoldExit::MarkApplied { next },
            Verdict::NotApplied => HoldExit::MarkNotApplied,
            Verdict::Undone => HoldExit::MarkUndone { next },
        })
        .await
    }
}
