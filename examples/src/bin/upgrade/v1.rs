//! Version 1: reserve the item, wait for a manager's approval, charge.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use saga_core::{ResumeToken, prelude::*};
use saga_examples::Supplier;
use serde::{Deserialize, Serialize};

const APPROVAL_WINDOW: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default)]
pub struct Services {
    pub stock: Supplier,
    pub approvals: Approvals,
    pub payments: Supplier,
}

/// Stands in for the managers' inbox: a token for each order that waits.
#[derive(Clone, Default)]
pub struct Approvals(Arc<Mutex<HashMap<String, ResumeToken>>>);

impl Approvals {
    pub fn token(&self, business_key: &str) -> Option<ResumeToken> {
        self.0.lock().get(business_key).cloned()
    }
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Order {
    pub item: String,
    /// Came with version 2. A state that was stored without it loads as `None`.
    pub receipt: Option<usize>,
}

impl Order {
    pub fn new(item: &str) -> Self {
        Self { item: item.to_owned(), receipt: None }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Approval {
    pub granted: bool,
}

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

#[saga_executor(command, state = Order, next(AwaitApproval), in_doubt = revert)]
pub struct Reserve(pub Supplier);

impl Command for Reserve {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.book(step.key(), &order.item).await.fatal()?;
        Ok(step.next::<AwaitApproval>("RESERVED"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.cancel(step.forward_key()).await;
        Ok(step.done("RELEASED"))
    }
}

#[saga_executor(query, state = Order, next(Charge), resume = Approval)]
pub struct AwaitApproval(pub Approvals);

impl Query for AwaitApproval {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        match step.wake() {
            Wake::First => {
                let Approvals(inbox) = &self.0;
                inbox.lock().insert(step.business_key().to_owned(), step.resume_token());
                Ok(step.pause("ASKED_FOR_APPROVAL", APPROVAL_WINDOW))
            }
            Wake::Resumed(Approval { granted: true }) => Ok(step.next::<Charge>("APPROVED")),
            Wake::Resumed(_) | Wake::TimedOut => Err(StepError::fatal("NOT_APPROVED")),
        }
    }
}

#[saga_executor(command, state = Order, in_doubt = revert)]
pub struct Charge(Supplier);

impl Command for Charge {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.book(step.key(), &order.item).await.fatal()?;
        Ok(step.complete("CHARGED"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.cancel(step.forward_key()).await;
        Ok(step.done("REFUNDED"))
    }
}
