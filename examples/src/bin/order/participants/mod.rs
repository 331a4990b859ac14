//! Four small services, each with tables of its own. Real ones would be behind HTTP or a broker.
//!
//! Every write goes through a [`Barrier`](saga_store_seaorm::Barrier), which makes it safe to
//! repeat, and to undo whether or not it happened.

mod orders;
mod payments;
mod stock;
mod users;

use saga_store_seaorm::SeaOrmStore;
use sea_orm::DbErr;

pub use self::{orders::Orders, payments::Payments, stock::Stock, users::Users};

pub struct Services {
    pub users: Users,
    pub orders: Orders,
    pub payments: Payments,
    pub stock: Stock,
}

/// The status of one order's row in each service, where it has one.
#[derive(Debug, PartialEq)]
pub struct Records {
    order: Option<String>,
    payment: Option<String>,
    reservation: Option<String>,
}

impl Services {
    /// Creates the tables that are missing, beside the store's.
    pub async fn open(store: &SeaOrmStore) -> Result<Self, DbErr> {
        Ok(Self {
            users: Users::open(store).await?,
            orders: Orders::open(store).await?,
            payments: Payments::open(store).await?,
            stock: Stock::open(store).await?,
        })
    }

    pub async fn records(&self, order_id: &str) -> Result<Records, DbErr> {
        Ok(Records {
            order: self.orders.status(order_id).await?,
            payment: self.payments.status(order_id).await?,
            reservation: self.stock.status(order_id).await?,
        })
    }
}

impl Records {
    pub fn paid() -> Self {
        Self {
            order: Some(orders::PLACED.to_owned()),
            payment: Some(payments::CAPTURED.to_owned()),
            reservation: Some(stock::RESERVED.to_owned()),
        }
    }

    /// Whether each service undid its part, or never did it.
    pub fn are_undone(&self) -> bool {
        matches!(self.order.as_deref(), None | Some(orders::CANCELLED))
            && matches!(self.payment.as_deref(), None | Some(payments::VOIDED))
            && matches!(self.reservation.as_deref(), None | Some(stock::RELEASED))
    }
}
