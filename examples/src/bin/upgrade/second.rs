//! The second release. The price becomes a type of its own, and version 2 checks the budget
//! before it asks for approval.

#[expect(clippy::duplicate_mod, reason = "a real program has only one release in it")]
#[path = "steps.rs"]
mod steps;

use std::fmt;

use saga_core::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::steps::*;
use crate::{first::Order as OrderV1, services::Services};

const BUDGET_CENTS: u64 = 100_000;

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(revision = 2, from = OrderV1)]
pub struct Order {
    pub item: String,
    pub price: Money,
}

impl From<OrderV1> for Order {
    fn from(OrderV1 { item, price }: OrderV1) -> Self {
        Self { item, price: Money { cents: (price * 100.0).round() as u64 } }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Money {
    pub cents: u64,
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.cents / 100, self.cents % 100)
    }
}

#[saga(name = "purchase", version = 2)]
pub struct PurchaseV2 {
    #[start]
    reserve: Reserve,
    check_budget: CheckBudget,
    await_approval: AwaitApproval,
    charge: Charge,
}

impl PurchaseV2 {
    pub fn new(services: &Services) -> Self {
        Self {
            reserve: Reserve(services.stock.clone()),
            check_budget: CheckBudget,
            await_approval: AwaitApproval(services.approvals.clone()),
            charge: Charge(services.payments.clone()),
        }
    }
}

#[saga_executor(query, state = Order, next(_))]
struct CheckBudget;

impl Query for CheckBudget {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if order.price.cents > BUDGET_CENTS {
            return Err(StepError::fatal("OVER_BUDGET"));
        }
        Ok(step.proceed("WITHIN_BUDGET"))
    }
}
