//! Version 1: reserve the item, wait for a manager's approval, charge.
//!
//! The second release leaves this file as it is. The program compiles it once for each release.

use std::time::Duration;

use saga_core::prelude::*;
use saga_examples::{Supplier, SupplierError};

use super::Order;
use crate::services::{Approval, Approvals, Services};

const APPROVAL_WINDOW: Duration = Duration::from_secs(7 * 24 * 3600);

#[saga(name = "purchase", version = 1)]
pub struct Purchase {
    #[start]
    reserve: Reserve,
    await_approval: AwaitApproval,
    charge: Charge,
}

impl Purchase {
    pub fn new(services: &Services) -> Self {
        Self {
            reserve: Reserve(services.stock.clone()),
            await_approval: AwaitApproval(services.approvals.clone()),
            charge: Charge(services.payments.clone()),
        }
    }
}

#[saga_executor(command, state = Order, next(_), in_doubt = revert)]
pub struct Reserve(pub Supplier);

impl Command for Reserve {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.book(step.key(), &order.item).await.classify(SupplierError::class)?;
        Ok(step.proceed("RESERVED"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.cancel(step.forward_key()).await;
        Ok(step.done("RELEASED"))
    }
}

#[saga_executor(query, state = Order, next(_), resume = Approval)]
pub struct AwaitApproval(pub Approvals);

impl Query for AwaitApproval {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        match step.wake() {
            Wake::First => {
                self.0.ask(step.business_key(), step.resume_token());
                Ok(step.pause("ASKED_FOR_APPROVAL", APPROVAL_WINDOW))
            }
            Wake::Resumed(Approval { granted: true }) => Ok(step.proceed("APPROVED")),
            Wake::Resumed(_) | Wake::TimedOut => Err(StepError::fatal("NOT_APPROVED")),
        }
    }
}

#[saga_executor(command, state = Order, next(_), in_doubt = revert)]
pub struct Charge(pub Supplier);

impl Command for Charge {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0
            .book(step.key(), &format!("{} for {}", order.item, order.price))
            .await
            .classify(SupplierError::class)?;
        Ok(step.proceed("CHARGED"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.cancel(step.forward_key()).await;
        Ok(step.done("REFUNDED"))
    }
}
