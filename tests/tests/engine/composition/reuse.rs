//! Executors that serve several sagas, and stand twice in one.

use std::{assert_matches, marker::PhantomData, sync::Arc};

use parking_lot::Mutex;
use saga_core::{Address, Json, ResumeToken, testing::SagaTest};

use crate::support::*;

on_every_store!(one_generic_executor_serves_two_states_and_stands_twice);
on_stores!([memory]:
    callback_by_token_or_correlation_id_finds_its_own_place,
    callback_by_business_key_must_say_which_place,
    one_correlation_id_at_two_places_stops_for_a_person,
    signal_knows_a_generic_executor_by_its_state,
    edge_to_its_own_type_loops_in_each_place,
    wait_before_the_end_stops_for_a_person,
);

trait Addressed: SagaState<Event = String> {
    fn address(&self) -> &str;
}

#[derive(Serialize, Deserialize, SagaState)]
struct Purchase {
    buyer: String,
    approvals: Vec<String>,
}

#[derive(Serialize, Deserialize, SagaState)]
struct Refund {
    payee: String,
}

impl Addressed for Purchase {
    fn address(&self) -> &str {
        &self.buyer
    }
}

impl Addressed for Refund {
    fn address(&self) -> &str {
        &self.payee
    }
}

fn purchase() -> Purchase {
    Purchase { buyer: "buyer".into(), approvals: Vec::new() }
}

/// What was sent, and under which key.
type Outbox = Arc<Mutex<Vec<(String, String)>>>;

#[saga_executor(best_effort, state = S, next(_))]
struct Notify<S>(Outbox, PhantomData<S>);

impl<S: Addressed> BestEffort for Notify<S> {
    async fn process(&self, state: &mut S, step: Step<Self>) -> StepResult<Self> {
        let text = format!("{} {}", step.name(), state.address());
        self.0.lock().push((text, step.key().to_string()));
        Ok(step.proceed("NOTIFIED"))
    }
}

#[saga_executor(pivot, state = S, next(_))]
struct Pay<S>(PhantomData<S>);

impl<S: Addressed> Pivot for Pay<S> {
    async fn process(&self, _: &mut S, step: Step<Self>) -> StepResult<Self> {
        Ok(step.proceed("PAID"))
    }
}

#[saga(name = "buy", version = 1)]
struct Buy {
    #[start]
    #[step(name = "tell-seller", then = pay)]
    before: Notify<Purchase>,
    #[step(name = "tell-buyer", then = End)]
    after: Notify<Purchase>,
    #[step(then = after)]
    pay: Pay<Purchase>,
}

#[saga(name = "pay-back", version = 1)]
struct PayBack(#[start] Pay<Refund>, Notify<Refund>);

async fn one_generic_executor_serves_two_states_and_stands_twice(db: TestDb) {
    let outbox = Outbox::default();
    let notify = || Notify(outbox.clone(), PhantomData);
    let buy = Buy { before: notify(), after: notify(), pay: Pay(PhantomData) };
    let pay_back = PayBack(Pay(PhantomData), Notify(outbox.clone(), PhantomData));
    let engine = db.engine().await.lease(PATIENCE).saga(buy).saga(pay_back).build().await.unwrap();

    let bought = engine.start::<Buy>(KEY, purchase()).await.unwrap().wait().await.unwrap();
    let refund = engine.start::<PayBack>(KEY, Refund { payee: "payee".into() }).await.unwrap();

    assert_eq!(bought.events(), ["NOTIFIED", "PAID", "NOTIFIED"]);
    assert_eq!(refund.wait().await.unwrap().events(), ["PAID", "NOTIFIED"]);
    let (texts, keys): (Vec<_>, Vec<_>) = outbox.lock().iter().cloned().unzip();
    assert_eq!(texts, ["tell-seller buyer", "tell-buyer buyer", "notify payee"]);
    assert_ne!(keys[0], keys[1]);
}

type Tokens = Arc<Mutex<Vec<ResumeToken>>>;

#[saga_executor(query, state = Purchase, next(_), resume = String)]
struct Approve(Tokens);

impl Query for Approve {
    async fn process(&self, purchase: &mut Purchase, step: Step<Self>) -> StepResult<Self> {
        let Wake::Resumed(answer) = step.wake() else {
            let shares_id = purchase.buyer == "careless";
            step.correlate(format!("ticket-{}", if shares_id { "any" } else { step.name() }));
            self.0.lock().push(step.resume_token());
            return Ok(step.pause("ASKED", None));
        };
        purchase.approvals.push(format!("{}: {answer}", step.name()));
        Ok(step.proceed("APPROVED"))
    }
}

#[saga(name = "approve-twice", version = 1)]
struct Approvals {
    #[start]
    #[step(name = "manager")]
    manager: Approve,
    #[step(name = "finance")]
    finance: Approve,
}

fn approvals(tokens: &Tokens) -> Approvals {
    Approvals { manager: Approve(tokens.clone()), finance: Approve(tokens.clone()) }
}

async fn callback_by_token_or_correlation_id_finds_its_own_place(db: TestDb) {
    let tokens = Tokens::default();
    let engine = db.engine().await.saga(approvals(&tokens)).build().await.unwrap();
    let run = engine.start::<Approvals>(KEY, purchase()).await.unwrap();
    run.wait_idle().await.unwrap();
    let manager = tokens.lock()[0].clone();

    let first = engine.resume::<Approve>(&manager, "yes".into()).await.unwrap();
    run.wait_idle().await.unwrap();
    let misnamed = engine.resume::<Approve>(&manager, "no".into()).step("finance").await;
    assert_matches!(misnamed, Err(Error::WrongStep { token_of, .. }) if token_of == "manager");
    let by_token = engine.resume::<Approve>(&manager, "again".into()).await.unwrap();
    let by_id = engine.resume_correlated::<Approve>("ticket-manager", "more".into()).await.unwrap();
    let second =
        engine.resume_correlated::<Approve>("ticket-finance", "sure".into()).await.unwrap();

    let expected = [Delivery::Accepted, Delivery::Stale, Delivery::Stale, Delivery::Accepted];
    assert_eq!([first, by_token, by_id, second], expected);
    let done = run.wait_past::<Approve>().await.unwrap();
    assert_eq!(done.state().approvals, ["manager: yes", "finance: sure"]);
}

async fn callback_by_business_key_must_say_which_place(db: TestDb) {
    let engine = db.engine().await.saga(approvals(&Tokens::default())).build().await.unwrap();
    let run = engine.start::<Approvals>(KEY, purchase()).await.unwrap();
    run.wait_idle().await.unwrap();
    let answer = || run.resume::<Approve>("yes".into());

    assert_matches!(answer().await, Err(Error::SeveralSteps(steps)) if steps == ["manager", "finance"]);
    assert_matches!(answer().step("legal").await, Err(Error::NoSuchStep(step)) if step == "legal");
    let finance = Address::business_key::<Approvals, Approve>(KEY).step("finance");
    assert_eq!(
        engine.resume_at(finance, Json::new(&"early").unwrap()).await.unwrap(),
        Delivery::Kept
    );
    assert_eq!(answer().step("manager").await.unwrap(), Delivery::Accepted);

    assert_eq!(run.wait().await.unwrap().state().approvals, ["manager: yes", "finance: early"]);
}

#[tokio::test]
async fn test_kit_reaches_every_place_by_the_executors_type() {
    let mut test = SagaTest::new(|| approvals(&Tokens::default()), purchase());

    test.answer::<Approve>(async |pause| pause.name().to_uppercase());

    assert_eq!(test.finish().await.state().approvals, ["manager: MANAGER", "finance: FINANCE"]);
}

#[saga_executor(query, state = Purchase, next(Poll, _))]
struct Poll;

impl Query for Poll {
    async fn process(&self, purchase: &mut Purchase, step: Step<Self>) -> StepResult<Self> {
        purchase.approvals.push(step.name().to_owned());
        Ok(if step.visit() == 0 {
            step.next::<Poll>("AGAIN")
        } else {
            step.proceed_after("READY", SECOND)
        })
    }
}

#[saga(name = "poll-twice", version = 1)]
struct PollTwice(#[start] Poll, #[step(name = "second")] Poll, Pay<Purchase>);

async fn edge_to_its_own_type_loops_in_each_place(db: TestDb) {
    let engine =
        db.engine().await.saga(PollTwice(Poll, Poll, Pay(PhantomData))).build().await.unwrap();

    let done = engine.start::<PollTwice>(KEY, purchase()).await.unwrap().wait().await.unwrap();

    assert_eq!(done.status(), Status::Succeeded);
    assert_eq!(done.state().approvals, ["poll", "poll", "second", "second"]);
}

#[saga(name = "poll-last", version = 1)]
struct PollLast(#[start] Poll);

async fn wait_before_the_end_stops_for_a_person(db: TestDb) {
    let engine = db.engine().await.saga(PollLast(Poll)).build().await.unwrap();

    let done = engine.start::<PollLast>(KEY, purchase()).await.unwrap().wait().await.unwrap();

    assert_eq!(done.status(), Status::FailedManual);
    assert!(done.failure().unwrap().message().contains("`proceed_after` has no later step"));
}

async fn one_correlation_id_at_two_places_stops_for_a_person(db: TestDb) {
    let engine = db.engine().await.saga(approvals(&Tokens::default())).build().await.unwrap();
    let careless = Purchase { buyer: "careless".into(), ..purchase() };
    let run = engine.start::<Approvals>(KEY, careless).await.unwrap();
    run.wait_idle().await.unwrap();

    engine.resume_correlated::<Approve>("ticket-any", "yes".into()).await.unwrap();

    let stopped = run.wait().await.unwrap();
    assert!(stopped.failure().unwrap().message().contains("`manager` has the same executor"));
}

#[derive(Serialize, Deserialize)]
struct Look;

impl Signal<Purchase> for Look {
    fn apply(self, purchase: &mut Purchase, saga: &Progress) -> Result<(), Rejected> {
        let seen = [
            saga.has_begun::<Notify<Refund>>(),
            saga.has_finished::<Notify<Refund>>(),
            saga.has_finished::<Notify<Purchase>>(),
        ];
        purchase.buyer = format!("{seen:?}");
        Ok(())
    }
}

#[saga(name = "tell-payee", version = 1)]
struct TellPayee(#[start] Notify<Refund>);

#[saga_executor(query, state = Purchase, fork(TellPayee, TellPayee))]
struct TellTwice;

impl Query for TellTwice {
    async fn process(&self, _: &mut Purchase, step: Step<Self>) -> StepResult<Self> {
        let refund = || Refund { payee: "payee".into() };
        Ok(step.fork((refund(), refund()), "FORKED"))
    }
}

#[saga(name = "tell-all", version = 1, signals(Look))]
struct TellAll(#[start] Notify<Purchase>, TellTwice, TellPayee, Approve);

async fn signal_knows_a_generic_executor_by_its_state(db: TestDb) {
    let (outbox, approve) = (Outbox::default(), Approve(Tokens::default()));
    let payee = TellPayee(Notify(outbox.clone(), PhantomData));
    let saga = TellAll(Notify(outbox.clone(), PhantomData), TellTwice, payee, approve);
    let engine = db.engine().await.saga(saga).build().await.unwrap();
    let run = engine.start::<TellAll>(KEY, purchase()).await.unwrap();
    run.wait_idle().await.unwrap();

    run.signal(Look).await.unwrap();

    assert_eq!(run.snapshot().await.unwrap().state().buyer, "[true, false, true]");
    assert_eq!(outbox.lock().len(), 3);
}
