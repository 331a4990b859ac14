//! Typed events, step views and the timeline.

use crate::support::*;

on_every_store!(typed_events_read_back_even_when_a_variant_is_gone);
on_stores!([memory]:
    step_views_follow_the_saga,
    timeline_shows_stored_text_as_text,
    executor_takes_a_mock_as_its_type_parameter,
);

#[derive(Debug, PartialEq, SagaEvent)]
enum PaymentEvent {
    FetchedUser,
    #[saga_event(rename = "PAID")]
    MadePayment {
        reference: String,
        cents: u64,
    },
}

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = PaymentEvent)]
struct Payment {}

#[saga(name = "payment", version = 1)]
struct Paying<G: Gateway = Live> {
    #[start]
    fetch_user: FetchUser,
    charge: Charge<G>,
}

#[saga_executor(query, state = Payment, next(Charge))]
struct FetchUser;

impl Query for FetchUser {
    async fn process(&self, _: &mut Payment, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<Charge>(PaymentEvent::FetchedUser))
    }
}

trait Gateway: Send + Sync + 'static {
    const REFERENCE: &str;
}

struct Live;
struct Mock;

impl Gateway for Live {
    const REFERENCE: &str = "live";
}

impl Gateway for Mock {
    const REFERENCE: &str = "mock";
}

#[saga_executor(pivot, state = Payment)]
struct Charge<G = Live>(G);

impl<G: Gateway> Pivot for Charge<G> {
    async fn process(&self, _: &mut Payment, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete(paid::<G>()))
    }
}

fn paid<G: Gateway>() -> PaymentEvent {
    PaymentEvent::MadePayment { reference: G::REFERENCE.to_owned(), cents: u64::MAX }
}

async fn pay<G: Gateway>(db: &TestDb, gateway: G) -> (Engine, Outcome<Paying<G>>) {
    let saga = Paying { fetch_user: FetchUser, charge: Charge(gateway) };
    let engine = db.engine().await.saga(saga).build().await.unwrap();
    let run = engine.start(KEY, Payment {}).await.unwrap();
    (engine, run.wait().await.unwrap())
}

mod later_release {
    use super::*;

    #[derive(Debug, PartialEq, SagaEvent)]
    pub enum Event {
        Paid { reference: String, fee: Option<u64> },
    }

    #[derive(Serialize, Deserialize, SagaState)]
    #[saga_state(event = Event)]
    pub struct Payment {}

    #[saga(name = "payment", version = 2)]
    pub struct Paying {
        #[start]
        charge: Charge,
    }

    #[saga_executor(pivot, state = Payment)]
    struct Charge;

    impl Pivot for Charge {
        async fn process(&self, _: &mut Payment, _: Step<Self>) -> StepResult<Self> {
            Err(StepError::fatal("it only reads"))
        }
    }
}

async fn typed_events_read_back_even_when_a_variant_is_gone(db: TestDb) {
    let (engine, done) = pay(&db, Live).await;
    assert_eq!(done.events(), [PaymentEvent::FetchedUser, paid::<Live>()]);

    let run = engine.find::<later_release::Paying>(KEY).await.unwrap().unwrap();

    let done = run.wait().await.unwrap();
    let stored: Vec<_> = done.history().stored_events().map(|event| event.name()).collect();
    assert_eq!(stored, ["FETCHED_USER", "PAID"]);
    assert_eq!(done.events(), [later_release::Event::Paid { reference: "live".into(), fee: None }]);
}

async fn executor_takes_a_mock_as_its_type_parameter(db: TestDb) {
    let (_, done) = pay(&db, Mock).await;

    assert_eq!(done.events()[1], paid::<Mock>());
    assert_eq!(Paying::<Mock>::graph(), Paying::<Live>::graph());
}

async fn step_views_follow_the_saga(db: TestDb) {
    let slowly = RetryPolicy::attempts(3).first_delay(SECOND);
    let rig = Rig::with(db, move |engine, _| engine.retry(slowly)).await;
    rig.script("look", [Act::Retryable, Act::Fatal]);
    rig.always("undo create", Act::Manual);
    rig.close("pay");
    rig.close("undo pay");
    let statuses = async || {
        let now = rig.snapshot().await;
        ["create", "pay", "look"].map(|step| now.history().step_status(step))
    };
    use StepStatus::*;

    rig.start(&["pay", "look"]).await;
    rig.reached("pay", 1).await;
    assert_eq!(statuses().await, [Succeeded, Executing, Pending]);
    rig.open("pay");
    rig.backs_off().await;
    assert_eq!(statuses().await, [Succeeded, Succeeded, FailedRetryable]);
    rig.reached("undo pay", 1).await;
    assert_eq!(statuses().await, [Succeeded, Compensating, FailedFinal]);
    rig.open("undo pay");
    let done = rig.outcome().await;

    assert_eq!(statuses().await, [CompensationFailed, Compensated, FailedFinal]);
    let attempts = done.history().steps.iter().map(|view| (view.attempts, view.revert_attempts));
    assert_eq!(attempts.collect::<Vec<_>>(), [(1, 1), (1, 1), (2, 0)]);
}

async fn timeline_shows_stored_text_as_text(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("create", Act::Pause(None));
    let token = rig.run_to_pause(&[]).await;

    rig.engine.cancel(token.saga_id(), "\u{1b}[2Jgone\nforged line").await.unwrap();

    let done = rig.outcome().await;
    let timeline = done.history().to_string();
    assert_eq!(timeline.lines().count(), done.history().entries.len());
    assert!(timeline.contains(r"cancel by application: \u{1b}[2Jgone\nforged line"), "{timeline}");
}
