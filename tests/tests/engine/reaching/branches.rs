//! Reaching a step of a branch.

use saga_core::Address;
use serde::{Deserialize, Serialize};

use super::*;

on_every_store!(callbacks_reach_a_branch_before_and_after_the_fork);
on_stores!([memory]:
    one_of_several_branches_is_reached_by_its_id_or_its_handle,
    late_callback_for_a_branch_needs_a_person,
    wait_past_does_not_take_a_stopped_branch_for_a_finished_one,
);

#[derive(Default, Serialize, Deserialize, SagaState)]
struct Basket {
    sellers: Vec<String>,
    answers: Vec<u32>,
}

#[derive(Serialize, Deserialize, SagaState)]
struct Line {
    #[saga_state(index)]
    seller: String,
    answer: u32,
}

#[saga(name = "buy", version = 1)]
struct Buy {
    #[start]
    split: Split,
    line: OrderLine,
    collect: Collect,
}

#[saga_executor(query, state = Basket, resume = (), fork_each(OrderLine), join = Collect)]
struct Split;

impl Query for Split {
    async fn process(&self, basket: &mut Basket, step: Step<Self>) -> StepResult<Self> {
        if matches!(step.wake(), Wake::First) {
            return Ok(step.pause("WAITING", None));
        }
        let lines = basket.sellers.iter().map(|seller| Line { seller: seller.clone(), answer: 0 });
        Ok(step.fork_each(lines.collect(), "SPLIT"))
    }
}

#[saga_executor(query, state = Basket)]
struct Collect;

impl Query for Collect {
    async fn process(&self, basket: &mut Basket, step: Step<Self>) -> StepResult<Self> {
        basket.answers = step.branches::<Split>()?.iter().map(|line| line.answer).collect();
        Ok(step.complete("COLLECTED"))
    }
}

#[saga(name = "order-line", version = 1)]
struct OrderLine {
    #[start]
    ask: Ask,
}

#[saga_executor(query, state = Line, resume = u32)]
struct Ask;

impl Query for Ask {
    async fn process(&self, line: &mut Line, step: Step<Self>) -> StepResult<Self> {
        let Wake::Resumed(answer) = step.wake() else {
            step.correlate(&line.seller);
            return Ok(step.pause("ASKED", None));
        };
        line.answer = *answer;
        Ok(step.complete("ANSWERED"))
    }
}

/// A worker and a client.
async fn nodes(db: &TestDb) -> (Engine, Engine) {
    let saga = Buy { split: Split, line: OrderLine { ask: Ask }, collect: Collect };
    let worker = db.engine().await.saga(saga).build().await.unwrap();
    (worker, db.engine().await.declare::<Buy>().build().await.unwrap())
}

async fn buy(client: &Engine, key: &str, sellers: &[&str]) -> Run<Buy> {
    let sellers = sellers.iter().map(|seller| (*seller).to_owned()).collect();
    client.start::<Buy>(key, Basket { sellers, answers: Vec::new() }).await.unwrap()
}

async fn fork(run: &Run<Buy>) {
    run.resume::<Split>(()).await.unwrap();
    run.wait_past::<Split>().await.unwrap();
}

async fn callbacks_reach_a_branch_before_and_after_the_fork(db: TestDb) {
    let (_worker, client) = nodes(&db).await;
    let (early, late) = (buy(&client, "early", &["a"]).await, buy(&client, "late", &["b"]).await);

    assert_eq!(early.resume::<Ask>(1).await, Ok(Delivery::Kept));
    fork(&early).await;
    fork(&late).await;
    let two = saga_core::Json::new(&2).unwrap();
    client.resume_at(Address::business_key::<Buy, Ask>("late"), two).await.unwrap();

    assert_eq!(early.wait().await.unwrap().state().answers, [1]);
    assert_eq!(late.wait().await.unwrap().state().answers, [2]);
    assert_eq!(early.resume::<Ask>(1).await, Ok(Delivery::Duplicate));
}

async fn one_of_several_branches_is_reached_by_its_id_or_its_handle(db: TestDb) {
    let (_worker, client) = nodes(&db).await;
    let run = buy(&client, KEY, &["a", "b"]).await;
    fork(&run).await;

    assert_matches!(run.resume::<Ask>(9).await, Err(Error::SeveralBranches(_)));
    client.resume_correlated::<Ask>("b", 2).await.unwrap();
    assert!(tokio::time::timeout(MINUTE, run.wait_past::<Ask>()).await.is_err());
    run.branches::<OrderLine>().await.unwrap()[0].resume::<Ask>(1).await.unwrap();

    assert_eq!(run.wait_past::<Ask>().await.unwrap().failure(), None);
    assert_eq!(run.wait().await.unwrap().state().answers, [1, 2]);
}

async fn late_callback_for_a_branch_needs_a_person(db: TestDb) {
    let (_worker, client) = nodes(&db).await;
    let run = buy(&client, KEY, &["a"]).await;
    fork(&run).await;
    sleep(MINUTE).await;
    client.cancel(run.id(), "the buyer left").await.unwrap();
    run.wait().await.unwrap();

    assert_eq!(client.resume_correlated::<Ask>("a", 1).await, Ok(Delivery::Stale));

    let queue = Search::default().status(Search::NEEDS_PERSON);
    assert_eq!(client.inspector().search(&queue).await.unwrap().sagas.len(), 1);
}

async fn wait_past_does_not_take_a_stopped_branch_for_a_finished_one(db: TestDb) {
    let (_worker, client) = nodes(&db).await;
    let run = buy(&client, KEY, &[""]).await;
    fork(&run).await;
    let branch = &run.branches::<OrderLine>().await.unwrap()[0];
    assert_eq!(branch.wait_idle().await.unwrap().status(), Status::FailedManual);

    assert!(tokio::time::timeout(MINUTE, run.wait_past::<Ask>()).await.is_err());
}
