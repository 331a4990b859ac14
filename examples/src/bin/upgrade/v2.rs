//! Version 2 sends a receipt after the charge. Only the step whose edges change is written again.

use saga_core::prelude::*;
use saga_examples::Supplier;

use crate::v1::{AwaitApproval, Order, Reserve, Services};

#[saga(name = "purchase", version = 2)]
pub struct PurchaseV2 {
    #[start]
    reserve: Reserve,
    await_approval: AwaitApproval,
    charge: ChargeV2,
    send_receipt: SendReceipt,
}

impl PurchaseV2 {
    pub fn new(services: &Services, mail: &Supplier) -> Self {
        Self {
            reserve: Reserve(services.stock.clone()),
            await_approval: AwaitApproval(services.approvals.clone()),
            charge: ChargeV2(services.payments.clone()),
            send_receipt: SendReceipt(mail.clone()),
        }
    }
}

/// Edges go by stored name, so `AwaitApproval`'s `next(Charge)` leads here in this version.
#[saga_executor(command, state = Order, name = "charge", next(SendReceipt), in_doubt = revert)]
struct ChargeV2(Supplier);

impl Command for ChargeV2 {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.book(step.key(), &order.item).await.fatal()?;
        Ok(step.next::<SendReceipt>("CHARGED"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.cancel(step.forward_key()).await;
        Ok(step.done("REFUNDED"))
    }
}

#[saga_executor(retriable, state = Order)]
struct SendReceipt(Supplier);

impl Retriable for SendReceipt {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        order.receipt = Some(self.0.book(step.key(), &order.item).await.manual()?);
        Ok(step.complete("SENT_RECEIPT"))
    }
}
