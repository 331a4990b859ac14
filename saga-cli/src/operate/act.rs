//! The commands that act on one saga: `cancel`, `dismiss`, `resume`, `hold`, `release`, `mark` and `resolve`.
//!
//! `retry` has a module of its own, which calls this one when it is given a single saga.

use clap::{Args, ValueEnum};
use saga_core::{
    Delivery, Engine, Json, Printable, SagaId,
    operate::{ActionKind, HoldExit, Operator, Report, Summary},
};
use serde::Serialize;

use super::{
    database::Database,
    exit::UserError,
    find::{Target, status_text},
    output::Output,
    show::listed,
};

/// The name that the journal records.
#[derive(Args)]
pub struct OperatorName {
    /// Who acts, for the journal. By default, the user who is logged in
    #[arg(long, env = "SAGA_OPERATOR", value_name = "NAME")]
    by: Option<String>,
}

impl OperatorName {
    pub fn name(&self) -> Result<String, UserError> {
        let logged_in = || ["USER", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
        let unknown =
            || UserError::Usage("say who you are: give --by, or set SAGA_OPERATOR".into());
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
    /// Act only if the saga is still in this situation, as `show` printed it
    #[arg(long, value_name = "SITUATION")]
    pub seen: Option<String>,
    #[command(flatten)]
    pub by: OperatorName,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub database: Database,
}

/// What an action returned.
#[derive(Default, Serialize)]
struct ActionResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_token: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    abandoned: Vec<String>,
}

/// What `--json` prints after an action.
#[derive(Serialize)]
struct ActionJson {
    saga: Summary,
    #[serde(flatten)]
    result: ActionResult,
}

impl Act {
    pub async fn cancel(self) -> anyhow::Result<()> {
        self.perform("Cancelled", Operator::cancel).await
    }

    pub async fn retry(self) -> anyhow::Result<()> {
        self.perform("Retried", Operator::retry).await
    }

    pub async fn dismiss(self) -> anyhow::Result<()> {
        self.perform("Dismissed what flagged", Operator::dismiss).await
    }

    async fn perform(
        self,
        verb: &str,
        action: impl AsyncFnOnce(&Operator, &SagaId, &str) -> Result<(), saga_core::Error>,
    ) -> anyhow::Result<()> {
        let (engine, operator, id) = self.open().await?;
        action(&operator, &id, &self.reason).await?;
        self.print_result(&engine, &id, verb, ActionResult::default()).await
    }

    /// Opens the database and finds the saga.
    async fn open(&self) -> anyhow::Result<(Engine, Operator, SagaId)> {
        let name = self.by.name()?;
        let engine = self.database.engine().await?;
        let id = self.target.find(&engine.inspector()).await?;
        let operator = self.seen.iter().fold(engine.operator(name), |it, seen| it.seen(seen));
        Ok((engine, operator, id))
    }

    async fn print_result(
        &self,
        engine: &Engine,
        id: &SagaId,
        verb: &str,
        result: ActionResult,
    ) -> anyhow::Result<()> {
        let inspector = engine.inspector();
        let report = inspector.report(id).await?;
        let saga = report.summary;
        let key = Printable(&saga.business_key);
        let mut lines = vec![format!("{verb} {key}. It is now {}.", status_text(&saga))];
        if let Some(steps) = listed(&result.abandoned) {
            lines.push(format!("Left in place: {}", Printable(&steps)));
        }
        if let Some(token) = &result.hold_token {
            if let Some(steps) = listed(&report.standing_effects) {
                lines.push(format!("In place: {}", Printable(&steps)));
            }
            lines.push(format!(
                "End the hold with retry, mark, resolve or release, and --token {token}"
            ));
        }
        if saga.status.is_active() && inspector.nodes().await?.is_empty() {
            eprintln!("No node holds a lease: the saga goes on when the application runs.");
        }
        self.output.print(&ActionJson { saga, result }, || lines.join("\n"))
    }
}

#[derive(Args)]
pub struct Resume {
    /// The step that the saga must be waiting at
    #[arg(long, value_name = "NAME")]
    step: String,
    /// The callback's JSON, which must have that step's `resume` type
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    payload: String,
    #[command(flatten)]
    act: Act,
}

impl Resume {
    pub async fn run(self) -> anyhow::Result<()> {
        let not_json = |why| {
            UserError::Usage(format!(
                "--payload is not JSON: {why}. Text needs its quotes, as in '\"Paid\"'"
            ))
        };
        let payload = Json::from_slice(self.payload.as_bytes()).map_err(not_json)?;
        let (engine, operator, id) = self.act.open().await?;
        let verb = match operator.resume(&id, &self.step, payload, &self.act.reason).await? {
            Delivery::Duplicate => "The same callback was stored before for",
            _ => "Stored the callback for",
        };
        self.act.print_result(&engine, &id, verb, ActionResult::default()).await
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
        let (engine, operator, id) = self.act.open().await?;
        let reason = &self.act.reason;
        let token = if self.take_over {
            operator.take_over(&id, reason).await?
        } else {
            operator.hold(&id, reason).await?
        };
        let result =
            ActionResult { hold_token: Some(token.as_str().to_owned()), ..ActionResult::default() };
        self.act.print_result(&engine, &id, "Took the hold on", result).await
    }
}

#[derive(Args)]
pub struct EndHold {
    /// The token that `hold` printed
    #[arg(long)]
    pub token: String,
    #[command(flatten)]
    pub act: Act,
}

impl EndHold {
    pub async fn run(self, exit: HoldExit) -> anyhow::Result<()> {
        let (engine, mut operator, id) = self.act.open().await?;
        let token = self.token.as_str().into();
        if self.act.seen.is_none() {
            let report = engine.inspector().report(&id).await?;
            if report.is_held_with(&token) {
                refuse_surprise(&report, exit.kind())?;
                operator = operator.seen(&report.situation);
            }
        }
        let abandoned = operator.end_hold(&id, &token, exit, &self.act.reason).await?;
        let result = ActionResult { abandoned, ..ActionResult::default() };
        self.act.print_result(&engine, &id, "Ended the hold on", result).await
    }
}

/// A holder must have read it first if more would follow than the command says.
fn refuse_surprise(report: &Report, exit: ActionKind) -> Result<(), UserError> {
    let is_surprising = report.pending_cancel.is_some() || report.turns_others_back.contains(&exit);
    match report.outlook.get(&exit).filter(|_| is_surprising) {
        Some(outlook) => Err(UserError::Refused(format!(
            "nothing was done. {} To go ahead, add --seen {}",
            Printable(outlook),
            report.situation
        ))),
        None => Ok(()),
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum StepOutcome {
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
    #[arg(ignore_case = true, value_name = "VERDICT")]
    outcome: StepOutcome,
    /// What follows, if the step has several ways on: a step's name, or `end`
    #[arg(long, value_name = "STEP")]
    next: Option<String>,
    #[command(flatten)]
    end_hold: EndHold,
}

impl Mark {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { outcome, next, end_hold } = self;
        let exit = match outcome {
            StepOutcome::Applied => HoldExit::MarkApplied { next },
            StepOutcome::NotApplied => HoldExit::MarkNotApplied,
            StepOutcome::Undone => HoldExit::MarkUndone { next },
        };
        end_hold.run(exit).await
    }
}
