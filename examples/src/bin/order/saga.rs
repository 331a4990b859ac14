//! The saga: its state, its events and its five steps.

use saga_core::prelude::*;
use serde::{Deserialize, Serialize};

use crate::participants::{Orders, Payments, Services, Stock, Users};

/// What the steps share. The order's id is the saga's business key.
#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = OrderEvent)]
pub struct Order {
    pub customer: String,
    pub item: String,
    pub quantity: u32,
    pub cents: u32,
    #[saga_state(secret)]
    pub card: String,
}

impl Order {
    pub fn new(customer: &str, item: &str, quantity: u32, cents: u32) -> Self {
        let (customer, item) = (customer.to_owned(), item.to_owned());
        Self { customer, item, quantity, cents, card: String::new() }
    }
}

#[derive(SagaEvent)]
pub enum OrderEvent {
    FetchedUser,
    InitializedOrder,
    CancelledOrder,
    PreAuthorized,
    VoidedAuthorization,
    ReservedStock,
    ReleasedStock,
    Paid,
}

#[saga(name = "place-order", version = 1)]
pub struct PlaceOrder {
    #[start]
    fetch_user: FetchUser,
    initialize_order: InitializeOrder,
    pre_authorize: PreAuthorize,
    reserve_stock: ReserveStock,
    pay: Pay,
}

impl PlaceOrder {
    pub fn new(services: &Services) -> Self {
        Self {
            fetch_user: FetchUser(services.users.clone()),
            initialize_order: InitializeOrder(services.orders.clone()),
            pre_authorize: PreAuthorize(services.payments.clone()),
            reserve_stock: ReserveStock(services.stock.clone()),
            pay: Pay(services.payments.clone()),
        }
    }
}

/// A query changes only the state, so it has nothing to undo.
#[saga_executor(query, state = Order, service = "users", next(InitializeOrder))]
struct FetchUser(Users);

impl Query for FetchUser {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let card = self.0.card(&order.customer).await.retryable()?;
        order.card = card.ok_or_else(|| StepError::fatal("UNKNOWN_CUSTOMER"))?;
        Ok(step.next::<InitializeOrder>(OrderEvent::FetchedUser))
    }
}

/// `in_doubt = revert` is right for all three commands: a barrier undoes only what happened.
/// Its errors come classified, so plain `?` takes them.
#[saga_executor(command, state = Order, service = "orders", next(PreAuthorize), in_doubt = revert)]
struct InitializeOrder(Orders);

impl Command for InitializeOrder {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.create(step.key(), step.business_key(), &order.customer).await?;
        Ok(step.next::<PreAuthorize>(OrderEvent::InitializedOrder))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.cancel(&step).await?;
        Ok(step.done(OrderEvent::CancelledOrder))
    }
}

#[saga_executor(command, state = Order, service = "payments", next(ReserveStock), in_doubt = revert)]
struct PreAuthorize(Payments);

impl Command for PreAuthorize {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.authorize(step.key(), step.business_key(), &order.card, order.cents).await?;
        Ok(step.next::<ReserveStock>(OrderEvent::PreAuthorized))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.void(&step).await?;
        Ok(step.done(OrderEvent::VoidedAuthorization))
    }
}

#[saga_executor(command, state = Order, service = "stock", next(Pay), in_doubt = revert)]
struct ReserveStock(Stock);

impl Command for ReserveStock {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.reserve(step.key(), step.business_key(), &order.item, order.quantity).await?;
        Ok(step.next::<Pay>(OrderEvent::ReservedStock))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.release(&step).await?;
        Ok(step.done(OrderEvent::ReleasedStock))
    }
}

/// The point of no return. With no `next`, it ends the saga.
#[saga_executor(pivot, state = Order, service = "payments", in_doubt = confirm)]
struct Pay(Payments);

impl Pivot for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.capture(step.key(), step.business_key()).await?;
        Ok(step.complete(OrderEvent::Paid))
    }
}

/// Runs only if the saga gives up on a capture that may have gone through.
impl Confirm for Pay {
    async fn confirm(&self, _: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        Ok(if self.0.was_captured(step.key()).await? {
            step.applied_and_complete(OrderEvent::Paid)
        } else {
            step.not_applied()
        })
    }
}
