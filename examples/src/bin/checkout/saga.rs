//! The checkout: lock the order, charge the card, ship. A charge is undone by a refund.

use std::time::Duration;

use saga_core::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    gateway::{ChargeRequest, ChargeResult, Gateway, Refund},
    mailer::Mailer,
    orders::Orders,
};

/// How long a refund may go without a webhook before the gateway is asked about it.
const REFUND_PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize, Deserialize, SagaState)]
#[saga_state(event = CheckoutEvent)]
pub struct Checkout {
    #[saga_state(index)]
    pub order_id: String,
    #[saga_state(secret)]
    pub card: String,
    pub country: String,
    pub cents: u32,
    /// The gateway's page, where the customer authorizes the charge.
    #[saga_state(secret)]
    pub pay_at: Option<String>,
}

#[derive(SagaEvent)]
pub enum CheckoutEvent {
    LockedOrder,
    UnlockedOrder,
    RequestedPayment,
    Paid,
    AnnouncedRefund,
    RequestedRefund,
    Refunded,
    SentCreditNote,
    Shipped,
}

#[saga(name = "check-out", version = 1)]
pub struct CheckOut {
    #[start]
    lock_order: LockOrder,
    charge_card: ChargeCard,
    announce_refund: AnnounceRefund,
    send_credit_note: SendCreditNote,
    ship: Ship,
}

impl CheckOut {
    pub fn new(orders: &Orders, gateway: &Gateway, mailer: &Mailer) -> Self {
        Self {
            lock_order: LockOrder(orders.clone()),
            charge_card: ChargeCard(gateway.clone()),
            announce_refund: AnnounceRefund(mailer.clone()),
            send_credit_note: SendCreditNote(mailer.clone()),
            ship: Ship(orders.clone()),
        }
    }
}

/// Sagas are not isolated, so this one locks the order against edits and other checkouts.
#[saga_executor(command, state = Checkout, next(ChargeCard), in_doubt = revert)]
struct LockOrder(Orders);

impl Command for LockOrder {
    async fn process(&self, checkout: &mut Checkout, step: Step<Self>) -> StepResult<Self> {
        checkout.cents = self.0.lock(step.key(), &checkout.order_id, step.saga_id()).await?;
        Ok(step.next::<ChargeCard>(CheckoutEvent::LockedOrder))
    }

    async fn revert(&self, checkout: &Checkout, step: Revert<Self>) -> RevertResult<Self> {
        self.0.unlock(&step, &checkout.order_id).await?;
        Ok(step.done(CheckoutEvent::UnlockedOrder))
    }
}

#[saga_executor(
    command,
    state = Checkout,
    service = "gateway",
    next(Ship),
    resume = ChargeResult,
    revert_resume = Refund,
    in_doubt = confirm
)]
#[revert_before(start_from = AnnounceRefund)]
#[revert_after(start_from = SendCreditNote)]
pub struct ChargeCard(Gateway);

impl Command for ChargeCard {
    async fn process(&self, checkout: &mut Checkout, step: Step<Self>) -> StepResult<Self> {
        let result = match step.wake() {
            Wake::First => {
                let request = ChargeRequest {
                    order_id: checkout.order_id.clone(),
                    card: checkout.card.clone(),
                    cents: checkout.cents,
                };
                let session = self.0.charge(step.key(), &request).await.unknown()?;
                step.correlate(session.charge_id);
                checkout.pay_at = Some(session.page);
                return Ok(step.pause(CheckoutEvent::RequestedPayment, session.expires_in));
            }
            Wake::Resumed(result) => *result,
            // Silence is no answer: the customer may have paid, and the webhook been lost.
            Wake::TimedOut => self.0.close(step.key()).await.unknown()?,
        };
        checkout.pay_at = None;
        match result {
            ChargeResult::Approved => Ok(step.next::<Ship>(CheckoutEvent::Paid)),
            ChargeResult::Declined => Err(StepError::fatal("CARD_DECLINED")),
            ChargeResult::Abandoned => Err(StepError::fatal("PAYMENT_TIMED_OUT")),
        }
    }

    async fn revert(&self, _: &Checkout, step: Revert<Self>) -> RevertResult<Self> {
        let refund = match step.wake() {
            Wake::Resumed(refund) => refund.clone(),
            // Asking again is safe, and tells whether a webhook was lost.
            Wake::First | Wake::TimedOut => self.0.refund(step.forward_key()).await.unknown()?,
        };
        if !refund.is_paid_out {
            step.correlate(refund.reference);
            return Ok(step.pause(CheckoutEvent::RequestedRefund, REFUND_PATIENCE));
        }
        step.hints().set("refund", refund.reference);
        Ok(step.done(CheckoutEvent::Refunded))
    }
}

/// Runs if the saga goes back while the charge is open, as on a time-out or a cancel.
impl Confirm for ChargeCard {
    async fn confirm(&self, checkout: &mut Checkout, step: Check<Self>) -> ConfirmResult<Self> {
        checkout.pay_at = None;
        Ok(match self.0.close(step.key()).await.retryable()? {
            ChargeResult::Approved => step.applied(CheckoutEvent::Paid),
            ChargeResult::Declined | ChargeResult::Abandoned => step.not_applied(),
        })
    }
}

#[saga_executor(revert_before, of = ChargeCard, service = "mail")]
struct AnnounceRefund(Mailer);

impl RevertBefore for AnnounceRefund {
    async fn run(&self, checkout: &Checkout, step: SubStep<Self>) -> RevertResult<Self> {
        self.0.send(step.key(), &checkout.order_id, "We cannot ship it, and will refund you.");
        Ok(step.complete(CheckoutEvent::AnnouncedRefund))
    }
}

#[saga_executor(revert_after, of = ChargeCard, service = "mail")]
struct SendCreditNote(Mailer);

impl RevertAfter for SendCreditNote {
    async fn run(&self, checkout: &Checkout, step: SubStep<Self>) -> RevertResult<Self> {
        // There is no hint if a person refunded by hand, and marked the step as undone.
        let reference = step.hints().get("refund").unwrap_or_else(|| "by hand".to_owned());
        self.0.send(step.key(), &checkout.order_id, &format!("Refunded: {reference}."));
        Ok(step.complete(CheckoutEvent::SentCreditNote))
    }
}

#[saga_executor(pivot, state = Checkout, in_doubt = confirm)]
struct Ship(Orders);

impl Pivot for Ship {
    async fn process(&self, checkout: &mut Checkout, step: Step<Self>) -> StepResult<Self> {
        self.0.ship(step.key(), &checkout.order_id, &checkout.country).await?;
        Ok(step.complete(CheckoutEvent::Shipped))
    }
}

impl Confirm for Ship {
    async fn confirm(&self, _: &mut Checkout, step: Check<Self>) -> ConfirmResult<Self> {
        Ok(if self.0.was_shipped(step.key()).await? {
            step.applied_and_complete(CheckoutEvent::Shipped)
        } else {
            step.not_applied()
        })
    }
}

/// Keeps the status that the customer sees.
pub struct ShowStatus(pub Orders);

impl ShowStatus {
    async fn show(&self, notice: &Notice<Checkout>, status: &str) -> ListenerResult {
        let order_id = &notice.state().order_id;
        Ok(self.0.set_status(order_id, notice.saga_id(), notice.sequence(), status).await?)
    }
}

impl Listener<Checkout> for ShowStatus {
    async fn on_step_processed(&self, notice: &Notice<Checkout>) -> ListenerResult {
        match notice.event() {
            Some(CheckoutEvent::RequestedPayment) => self.show(notice, "awaiting payment").await,
            Some(CheckoutEvent::Paid) => self.show(notice, "paid").await,
            _ => Ok(()),
        }
    }

    async fn on_step_reverted(&self, notice: &Notice<Checkout>) -> ListenerResult {
        match notice.event() {
            Some(CheckoutEvent::RequestedRefund) => self.show(notice, "refunding").await,
            _ => Ok(()),
        }
    }

    async fn on_finished(&self, notice: &Notice<Checkout>) -> ListenerResult {
        match (notice.status(), notice.failure()) {
            (Status::Succeeded, _) => self.show(notice, "shipped").await,
            (Status::Compensated, Some(why)) => {
                self.show(notice, &format!("failed: {}", why.message())).await
            }
            _ => self.show(notice, "closed by support").await,
        }
    }

    async fn on_needs_attention(&self, notice: &Notice<Checkout>) -> ListenerResult {
        eprintln!("a person should look at the saga {}", notice.saga_id());
        Ok(())
    }
}
