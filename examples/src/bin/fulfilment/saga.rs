//! The orchestrator's side: each step queues a request with its pause, and the reply resumes it.

use std::time::Duration;

use saga_core::prelude::*;
use saga_examples::ledger;
use saga_store_seaorm::{Barrier, Participant, Reply, SeaOrmStore, Undone};
use serde::{Deserialize, Serialize};

use crate::participants::{Carrier, Stock};

/// A request that has had no reply by then is sent again. The participant's barrier makes that safe.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize, SagaState)]
pub struct Order {
    pub item: String,
}

#[saga(name = "fulfil", version = 1)]
#[derive(Default)]
pub struct Fulfil {
    #[start]
    reserve: Reserve,
    hand_over: HandOver,
}

#[saga_executor(
    command,
    state = Order,
    next(HandOver),
    in_doubt = revert,
    resume = Reply<()>,
    revert_resume = Undone
)]
#[derive(Default)]
pub struct Reserve;

impl Command for Reserve {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if let Wake::Resumed(reply) = step.wake() {
            reply.done()?;
            return Ok(step.next::<HandOver>("RESERVED"));
        }
        step.send(Stock::SUBJECT, &order.item, 1)?;
        Ok(step.pause("ASKED_FOR_STOCK", PATIENCE))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        if let Wake::Resumed(Undone) = step.wake() {
            return Ok(step.done("RELEASED"));
        }
        step.send(Stock::SUBJECT, &(), 1)?;
        Ok(step.pause("ASKED_FOR_RELEASE", PATIENCE))
    }
}

#[saga_executor(pivot, state = Order, resume = Reply<()>)]
#[derive(Default)]
pub struct HandOver;

impl Pivot for HandOver {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if let Wake::Resumed(reply) = step.wake() {
            reply.done()?;
            return Ok(step.complete("HANDED_OVER"));
        }
        step.send(Carrier::SUBJECT, &order.item, 1)?;
        Ok(step.pause("ASKED_FOR_PICKUP", PATIENCE))
    }
}

/// A listener hears a notice at least once, and the barrier makes that one entry.
pub struct CloseOrder(Barrier);

impl CloseOrder {
    pub fn new(store: &SeaOrmStore) -> Self {
        Self(store.barrier("orders.close"))
    }
}

impl Listener<Order> for CloseOrder {
    async fn on_finished(&self, notice: &Notice<Order>) -> ListenerResult {
        let effect = if notice.status() == Status::Succeeded { "completed" } else { "cancelled" };
        let key = notice.saga_id().to_string().into();
        let closing = self.0.run(&key, effect, async |transaction| {
            ledger::post(transaction, notice.business_key(), effect).await?;
            Ok(Reply::Done(()))
        });
        Ok(closing.await?)
    }
}
