//! A careless payroll, which puts its secrets everywhere that a value can go.

use std::{collections::BTreeMap, time::Duration};

use saga_core::{
    EngineBuilder, Json, SagaId, StoredEvent,
    operate::{Filter, FlowEvent},
    prelude::*,
};
use sea_orm::ConnectionTrait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{TestDb, eventually};

/// Every secret has this in it, and nothing else does.
pub const MARKER: &str = "7f3q";

/// A value that is no secret, and must still be shown.
pub const PLAIN: &str = "monthly wages";

fn secret(name: &str) -> String {
    format!("{name}-{MARKER}-\"x\"")
}

/// It marks nothing itself: its secret is two types down, behind one that knows nothing of sagas.
#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = Event)]
struct Payroll {
    purpose: String,
    funding: Funding,
    notes: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Funding {
    sources: Vec<Source>,
}

#[derive(Serialize, Deserialize, SagaState)]
#[serde(rename_all = "camelCase")]
struct Source {
    #[saga_state(secret)]
    funding_account: String,
}

#[derive(Serialize, Deserialize, SagaState)]
struct Wage {
    /// The parent's secret, under another name.
    paid_from: String,
    #[saga_state(secret)]
    payee_account: Option<String>,
    is_refused: bool,
    receipt: String,
}

#[derive(SagaEvent)]
enum Event {
    Split { from: String },
    Asked,
    Undone,
}

#[derive(Serialize, Deserialize, SagaState)]
struct Approval {
    #[saga_state(secret)]
    approver_pin: String,
}

#[derive(Serialize, Deserialize)]
struct Amend(String);

impl Signal<Payroll> for Amend {
    fn apply(self, payroll: &mut Payroll, _: &Progress) -> Result<(), Rejected> {
        Err(Rejected::because(format!("{} stays", payroll.funding.sources[0].funding_account)))
    }
}

fn funding(payroll: &Payroll) -> [String; 1] {
    [format!("{:.12}", payroll.funding.sources[0].funding_account)]
}

#[saga(name = "payroll", version = 1, signals(Amend))]
struct PayWages {
    #[start]
    split: Split,
    wage: PayWage,
    approve: Approve,
}

#[saga_executor(command, state = Payroll, fork_each(PayWage), wait = settled, join = Approve, in_doubt = revert, lock = funding)]
struct Split;

impl Command for Split {
    async fn process(&self, payroll: &mut Payroll, step: Step<Self>) -> StepResult<Self> {
        let from = payroll.funding.sources[0].funding_account.clone();
        let wage = |is_refused| Wage {
            paid_from: from.clone(),
            payee_account: None,
            is_refused,
            receipt: String::new(),
        };
        Ok(step.fork_each(vec![wage(false), wage(true)], Event::Split { from }))
    }

    async fn revert(&self, payroll: &Payroll, step: Revert<Self>) -> RevertResult<Self> {
        let account = &payroll.funding.sources[0].funding_account;
        step.hints().set("source", account.to_uppercase());
        step.hints().set(account, "tried");
        if step.attempt() == 1 {
            return Err(NonFatalError::manual(format!("{account:?} is frozen")));
        }
        Ok(step.done(Event::Undone))
    }
}

#[saga_executor(query, state = Payroll, resume = Approval)]
struct Approve;

impl Query for Approve {
    async fn process(&self, payroll: &mut Payroll, step: Step<Self>) -> StepResult<Self> {
        if let Wake::Resumed(Approval { approver_pin }) = step.wake() {
            let error = StepError::fatal(format!("{approver_pin} is wrong"));
            return Err(error.with("payee_account", secret("detail")).with("pin", approver_pin));
        }
        for wage in step.branches::<Split>()? {
            let note = wage.map_or_else(|why| why.message().to_owned(), |wage| wage.receipt);
            payroll.notes.insert(note.clone(), note);
        }
        Ok(step.pause(Event::Asked, None))
    }
}

#[saga(name = "wage", version = 1)]
struct PayWage(#[start] LookUp, Wire);

#[saga_executor(query, state = Wage, next(_))]
struct LookUp;

impl Query for LookUp {
    async fn process(&self, wage: &mut Wage, step: Step<Self>) -> StepResult<Self> {
        let account = wage.payee_account.insert(secret(&format!("payee-{}", wage.is_refused)));
        Ok(step.proceed(format!("FOUND {account}")))
    }
}

#[saga_executor(query, state = Wage, next(_))]
struct Wire;

impl Query for Wire {
    async fn process(&self, wage: &mut Wage, step: Step<Self>) -> StepResult<Self> {
        // From here on, only an earlier state says that this is a secret.
        let account = wage.payee_account.take().unwrap_or_default();
        if wage.is_refused {
            return Err(StepError::fatal(format!("{account} is closed")).with("to", account));
        }
        wage.receipt = format!("from {} to {account}", wage.paid_from);
        Ok(step.proceed("WIRED"))
    }
}

struct Gossip;

impl Listener<Payroll> for Gossip {
    async fn on_process_failed(&self, notice: &Notice<Payroll>) -> ListenerResult {
        Err(format!("no mail for {}", notice.state().funding.sources[0].funding_account).into())
    }
}

fn payroll() -> Payroll {
    let funding = Funding { sources: vec![Source { funding_account: secret("own") }] };
    Payroll { purpose: PLAIN.to_owned(), funding, notes: BTreeMap::new() }
}

/// Runs a payroll until its undo needs a person, and starts another that waits for its lock.
/// Returns the engine, and the ids of the first one's whole tree.
pub async fn run(engine: EngineBuilder) -> (Engine, Vec<SagaId>) {
    let saga = PayWages { split: Split, wage: PayWage(LookUp, Wire), approve: Approve };
    let engine = engine.saga(saga).listener::<PayWages>(Gossip).lease(Duration::from_mins(1));
    let engine = engine.listener_retry(RetryPolicy::attempts(1)).build().await.unwrap();
    let run = engine.start::<PayWages>("january", payroll()).await.unwrap();
    run.wait_idle().await.unwrap();

    run.signal(Amend(secret("new"))).delivery_id(secret("own")).await.unwrap_err();
    let approval = Approval { approver_pin: secret("pin") };
    run.resume::<Approve>(approval).await.unwrap();
    assert_eq!(run.wait().await.unwrap().status(), Status::FailedManual);
    let inspector = engine.inspector();
    let is_parked = async || inspector.report(run.id()).await.unwrap().listener_error.is_some();
    eventually("the listener's error", is_parked).await;

    let tree = inspector.list(&Filter::default()).await.unwrap();
    let next = engine.start::<PayWages>("february", payroll()).await.unwrap();
    let waits = async || !inspector.report(next.id()).await.unwrap().locks.is_empty();
    eventually("the wait for the lock", waits).await;
    (engine, tree.into_iter().map(|saga| saga.id).collect())
}

/// Stores a flow of one event on SQLite, as a projection would. Its business key is `<b>7`.
pub async fn store_flow(db: &TestDb) -> SagaId {
    let account = secret("payee");
    let fields = json!({ "address": "1 Private Lane", "payeeAccount": account, "note": format!("to {account}") });
    let placed = StoredEvent::new("PLACED", Some(Json::new(&fields).unwrap()));
    let event = FlowEvent::first("order", "<b>7", "shop", placed);
    let (id, body) = (&event.saga_id, serde_json::to_string(&event).unwrap());
    let rows = format!(
        "INSERT INTO saga_flows VALUES ('{id}', CAST('<b>7' AS BLOB), 0, 0); \
        INSERT INTO saga_flow_events VALUES ('{id}', 0, 0, x'01', CAST('{body}' AS BLOB))"
    );
    db.connection().await.execute_unprepared(&rows).await.unwrap();
    event.saga_id
}

/// Fails if `shown` has any secret, in either letter case.
#[track_caller]
pub fn assert_hidden(place: &str, shown: &str) {
    let leak = shown.to_lowercase().find(MARKER);
    let around = leak.map(|at| &shown[shown.floor_char_boundary(at.saturating_sub(120))..at]);
    assert_eq!(around, None, "{place} shows a secret");
}
