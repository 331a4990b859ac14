//! The events, and what each service does on hearing them.

use saga_core::{BoxError, SagaEvent, operate::FlowEvent};
use saga_examples::{
    ledger,
    services::{SOLD_OUT, TOO_HEAVY},
};
use saga_store_seaorm::{Choreography, Subscriber};
use sea_orm::DatabaseTransaction;

use self::OrderEvent::*;

#[derive(SagaEvent)]
pub enum OrderEvent {
    Placed { item: String },
    Reserved { item: String },
    OutOfStock,
    Shipped,
    ShippingFailed,
    Released,
    Completed,
    Cancelled,
}

impl Choreography for OrderEvent {
    const FLOW: &str = "order";

    fn ends_flow(&self) -> bool {
        matches!(self, Completed | Cancelled)
    }
}

pub struct Orders;

impl Subscriber for Orders {
    type Event = OrderEvent;

    async fn handle(
        &self,
        transaction: &DatabaseTransaction,
        origin: &FlowEvent,
        event: OrderEvent,
    ) -> Result<Vec<OrderEvent>, BoxError> {
        let (effect, follows) = match event {
            Shipped => ("completed", Completed),
            OutOfStock | Released => ("cancelled", Cancelled),
            _ => return Ok(Vec::new()),
        };
        ledger::post(transaction, &origin.business_key, effect).await?;
        Ok(vec![follows])
    }
}

pub struct Stock;

impl Subscriber for Stock {
    type Event = OrderEvent;

    async fn handle(
        &self,
        transaction: &DatabaseTransaction,
        origin: &FlowEvent,
        event: OrderEvent,
    ) -> Result<Vec<OrderEvent>, BoxError> {
        let (effect, follows) = match event {
            Placed { item } if item == SOLD_OUT => return Ok(vec![OutOfStock]),
            Placed { item } => ("reserved", Reserved { item }),
            ShippingFailed => ("released", Released),
            _ => return Ok(Vec::new()),
        };
        ledger::post(transaction, &origin.business_key, effect).await?;
        Ok(vec![follows])
    }
}

pub struct Shipping;

impl Subscriber for Shipping {
    type Event = OrderEvent;

    async fn handle(
        &self,
        transaction: &DatabaseTransaction,
        origin: &FlowEvent,
        event: OrderEvent,
    ) -> Result<Vec<OrderEvent>, BoxError> {
        match event {
            Reserved { item } if item == TOO_HEAVY => Ok(vec![ShippingFailed]),
            Reserved { .. } => {
                ledger::post(transaction, &origin.business_key, "shipped").await?;
                Ok(vec![Shipped])
            }
            _ => Ok(Vec::new()),
        }
    }
}
