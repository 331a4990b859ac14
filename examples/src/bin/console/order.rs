//! An order saga, whose participants misbehave as each order's `trouble` says.

use std::time::Duration;

use saga_core::{StepContext, prelude::*};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    None,
    OutOfStock,
    /// The bank asks for 3-D Secure, and answers by callback.
    Challenge,
    CarrierDown,
    /// The address is refused, and the first round of refunds fails.
    RefundFails,
    /// The address is refused, and the stock service is down.
    ReleaseFails,
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Order {
    pub customer: String,
    pub cents: u64,
    #[saga_state(secret)]
    pub card: String,
    pub trouble: Trouble,
    pub reservation: Option<String>,
    pub payment: Option<String>,
}

#[saga(name = "place-order", version = 1)]
#[derive(Default)]
pub struct PlaceOrder {
    #[start]
    check_customer: CheckCustomer,
    reserve_stock: ReserveStock,
    notify_warehouse: NotifyWarehouse,
    review_fraud: ReviewFraud,
    charge_card: ChargeCard,
    book_carrier: BookCarrier,
    send_receipt: SendReceipt,
}

fn reference(prefix: &str, step: &StepContext) -> String {
    format!("{prefix}_{}", &step.saga_id().as_str()[28..])
}

#[saga_executor(query, state = Order, service = "customers", next(ReserveStock))]
#[derive(Default)]
struct CheckCustomer;

impl Query for CheckCustomer {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<ReserveStock>("CHECKED_CUSTOMER"))
    }
}

#[saga_executor(command, state = Order, service = "stock", next(ReviewFraud, ChargeCard), in_doubt = revert)]
#[revert_after(start_from = NotifyWarehouse)]
#[derive(Default)]
struct ReserveStock;

impl Command for ReserveStock {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if order.trouble == Trouble::OutOfStock {
            return Err(StepError::fatal("OUT_OF_STOCK").with("sku", "KETTLE-2L"));
        }
        order.reservation = Some(reference("res", &step));
        Ok(match order.cents {
            ..50_000 => step.next::<ChargeCard>("RESERVED_STOCK"),
            _ => step.next::<ReviewFraud>("RESERVED_STOCK"),
        })
    }

    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        if order.trouble == Trouble::ReleaseFails {
            return Err(NonFatalError::retryable("stock service: connection refused"));
        }
        Ok(step.done("RELEASED_STOCK"))
    }
}

#[saga_executor(revert_after, of = ReserveStock, service = "warehouse")]
#[derive(Default)]
struct NotifyWarehouse;

impl RevertAfter for NotifyWarehouse {
    async fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
        Ok(step.complete("NOTIFIED_WAREHOUSE"))
    }
}

#[saga_executor(query, state = Order, service = "risk", next(ChargeCard))]
#[derive(Default)]
struct ReviewFraud;

impl Query for ReviewFraud {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<ChargeCard>("CLEARED"))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Challenge {
    pub passed: bool,
}

const GATEWAY_RETRY: RetryPolicy = RetryPolicy::attempts(4).first_delay(Duration::from_millis(20));

#[saga_executor(command, state = Order, service = "payments", next(BookCarrier), resume = Challenge, in_doubt = revert, retry = GATEWAY_RETRY)]
#[derive(Default)]
pub struct ChargeCard;

impl Command for ChargeCard {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        match step.wake() {
            Wake::First if order.trouble == Trouble::Challenge => {
                Ok(step.pause("SENT_CHALLENGE", Duration::from_secs(6 * 3600)))
            }
            Wake::TimedOut | Wake::Resumed(Challenge { passed: false }) => {
                Err(StepError::fatal("CHALLENGE_FAILED"))
            }
            _ => {
                order.payment = Some(reference("pay", &step));
                Ok(step.next::<BookCarrier>("CHARGED_CARD"))
            }
        }
    }

    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        // The gateway is back by the time that a person retries.
        if order.trouble == Trouble::RefundFails && step.attempt() <= 4 {
            let error = NonFatalError::retryable("payment gateway: 503 Service Unavailable");
            return Err(error.with("payment", order.payment.as_deref().unwrap_or_default()));
        }
        Ok(step.done("REFUNDED"))
    }
}

#[saga_executor(pivot, state = Order, service = "carrier", next(SendReceipt))]
#[derive(Default)]
struct BookCarrier;

impl Pivot for BookCarrier {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        match order.trouble {
            Trouble::CarrierDown => Err(StepError::retryable("carrier: 429 Too Many Requests")),
            Trouble::RefundFails | Trouble::ReleaseFails => {
                Err(StepError::fatal("ADDRESS_NOT_SERVED").with("postcode", "ZE2 9AU"))
            }
            _ => Ok(step.next::<SendReceipt>("BOOKED_CARRIER")),
        }
    }
}

#[saga_executor(retriable, state = Order, service = "mail")]
#[derive(Default)]
struct SendReceipt;

impl Retriable for SendReceipt {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("SENT_RECEIPT"))
    }
}
