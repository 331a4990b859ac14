//! A step that runs again with the same correlation id, in a saga that has a secret.

use serde::{Deserialize, Serialize};

use super::*;

on_stores!([memory]:
    repeat_from_an_earlier_round_is_a_duplicate,
    signal_shows_no_secret,
    version_with_another_state_rejects_the_signal,
);

#[derive(Default, Serialize, Deserialize, SagaState)]
struct Payment {
    #[saga_state(secret)]
    card: String,
    answers: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct UseCard(String);

impl Signal<Payment> for UseCard {
    fn apply(self, payment: &mut Payment, _: &Progress) -> Result<(), Rejected> {
        payment.card = self.0;
        Ok(())
    }
}

#[saga(name = "pay", version = 2, signals(UseCard))]
struct Pay {
    #[start]
    charge: Charge,
}

#[saga_executor(query, state = Payment, resume = u32, next(Charge, End))]
struct Charge;

impl Query for Charge {
    async fn process(&self, payment: &mut Payment, step: Step<Self>) -> StepResult<Self> {
        let Wake::Resumed(answer) = step.wake() else {
            step.correlate("pi-1");
            return Ok(step.pause("ASKED", None));
        };
        payment.answers.push(*answer);
        Ok(if step.visit() == 0 { step.next::<Charge>("DECLINED") } else { step.complete("PAID") })
    }
}

#[saga(name = "pay", version = 1)]
struct OldPay {
    #[start]
    authorize: Wait,
}

#[saga_executor(query, state = Parcel, resume = u32)]
struct Wait;

impl Query for Wait {
    async fn process(&self, _: &mut Parcel, step: Step<Self>) -> StepResult<Self> {
        Ok(step.pause("WAITING", None))
    }
}

async fn paused(db: &TestDb) -> (Engine, Run<Pay>) {
    let engine = db.engine().await.saga(Pay { charge: Charge }).build().await.unwrap();
    let run = engine.start::<Pay>(KEY, Payment::default()).await.unwrap();
    run.wait_idle().await.unwrap();
    (engine, run)
}

async fn repeat_from_an_earlier_round_is_a_duplicate(db: TestDb) {
    let (engine, run) = paused(&db).await;
    let send = |event| engine.resume_correlated::<Charge>("pi-1", event);
    send(1).await.unwrap();
    sleep(MINUTE).await;

    assert_eq!((send(1).await, send(2).await), (Ok(Delivery::Duplicate), Ok(Delivery::Accepted)));

    assert_eq!(run.wait().await.unwrap().state().answers, [1, 2]);
}

async fn signal_shows_no_secret(db: TestDb) {
    let (engine, run) = paused(&db).await;

    run.signal(UseCard("card-4242".to_owned())).await.unwrap();

    let shown = serde_json::to_string(&engine.inspector().report(run.id()).await.unwrap()).unwrap();
    assert!(shown.contains("use-card") && !shown.contains("card-4242"), "{shown}");
}

async fn version_with_another_state_rejects_the_signal(db: TestDb) {
    let both = db.engine().await.saga(Pay { charge: Charge }).saga(OldPay { authorize: Wait });
    let worker = both.start_on::<OldPay>().build().await.unwrap();
    worker.start::<OldPay>(KEY, Parcel::default()).await.unwrap();
    let client = db.engine().await.declare::<Pay>().build().await.unwrap();
    let run = client.find::<Pay>(KEY).await.unwrap().unwrap();

    let answer = run.signal(UseCard(String::new())).await;

    assert_matches!(answer, Err(Error::SignalRejected(why)) if why.reason().contains("version 1"));
}
