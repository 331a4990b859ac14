//! A saga of two remote steps, and their participants.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use saga_core::{BoxError, Envelope, Outcome, Run, prelude::*};
use saga_store_seaorm::{
    Messaging, MessagingBuilder, Participant, Reply, SeaOrmStore, SetAside, Transport, Undone,
};
use saga_tests::TestDb;
use sea_orm::DatabaseTransaction;
use serde::{Deserialize, Serialize};

use crate::service::{another, messaging, open, write};

#[derive(Clone, Serialize, Deserialize, SagaState)]
pub struct Order {
    /// Tells the participants how to behave.
    pub item: String,
    pub shelf: Option<String>,
    /// How long a step waits before it asks again.
    pub patience: Option<Duration>,
}

pub fn order(item: &str) -> Order {
    Order { item: item.to_owned(), shelf: None, patience: None }
}

#[saga(name = "order", version = 1)]
pub struct PlaceOrder {
    #[start]
    reserve: Reserve,
    ship: Ship,
}

pub const SAGA: PlaceOrder = PlaceOrder { reserve: Reserve, ship: Ship };

#[saga_executor(command, state = Order, next(Ship), in_doubt = revert, resume = Reply<String>, revert_resume = Undone)]
pub struct Reserve;

impl Command for Reserve {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if let Wake::Resumed(reply) = step.wake() {
            order.shelf = Some(reply.done()?.clone());
            return Ok(step.next::<Ship>("RESERVED"));
        }
        step.send(Stock::SUBJECT, &order.item, 1)?;
        if order.item == "second thoughts" && step.attempt() == 1 {
            return Err(StepError::retryable("not yet"));
        }
        Ok(step.pause("ASKED", order.patience))
    }

    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        if let Wake::Resumed(Undone) = step.wake() {
            return Ok(step.done("RELEASED"));
        }
        step.send(Stock::SUBJECT, &(), 1)?;
        Ok(step.pause("ASKED_BACK", order.patience))
    }
}

#[saga_executor(pivot, state = Order, in_doubt = manual, resume = Reply<()>)]
pub struct Ship;

impl Pivot for Ship {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if let Wake::Resumed(reply) = step.wake() {
            reply.done()?;
            return Ok(step.complete("SHIPPED"));
        }
        step.send(Carrier::SUBJECT, &order.item, 1)?;
        Ok(step.pause("ASKED", order.patience))
    }
}

#[derive(Clone, Default)]
pub struct Stock {
    /// From then on, no item gives trouble.
    pub mended: Arc<AtomicBool>,
    /// An item has given trouble.
    pub troubled: Arc<AtomicBool>,
}

impl Participant for Stock {
    const SUBJECT: &str = "stock.reserve";
    type Request = String;
    type Output = String;

    async fn apply(
        &self,
        transaction: &DatabaseTransaction,
        envelope: &Envelope,
        item: String,
    ) -> Result<Reply<String>, BoxError> {
        write(transaction, &format!("{} reserved", envelope.business_key)).await?;
        match if self.mended.load(SeqCst) { "" } else { item.as_str() } {
            "sold out" => Ok(Reply::refused("OUT_OF_STOCK")),
            "flaky" if !self.troubled.swap(true, SeqCst) => Err("the scanner is off".into()),
            "failing" => Err("the scanner is off".into()),
            "unheard of" => Err(SetAside::because("no such item")),
            "explosive" => panic!("the shelf is on fire"),
            "stuck" if !self.troubled.swap(true, SeqCst) => std::future::pending().await,
            _ => Ok(Reply::Done(format!("shelf of {item}"))),
        }
    }

    async fn undo(
        &self,
        transaction: &DatabaseTransaction,
        envelope: &Envelope,
        shelf: String,
    ) -> Result<(), BoxError> {
        write(transaction, &format!("{} back on the {shelf}", envelope.business_key)).await
    }
}

pub struct Carrier;

impl Participant for Carrier {
    const SUBJECT: &str = "carrier.ship";
    type Request = String;
    type Output = ();

    async fn apply(
        &self,
        transaction: &DatabaseTransaction,
        envelope: &Envelope,
        item: String,
    ) -> Result<Reply<()>, BoxError> {
        write(transaction, &format!("{} shipped", envelope.business_key)).await?;
        Ok(if item == "piano" { Reply::refused("TOO_HEAVY") } else { Reply::Done(()) })
    }

    async fn undo(&self, _: &DatabaseTransaction, _: &Envelope, (): ()) -> Result<(), BoxError> {
        Err(SetAside::because("a shipment cannot be undone"))
    }
}

/// The orchestrator, and the participants' database.
pub struct Shop<T> {
    pub broker: T,
    pub engine: Engine,
    pub orders: SeaOrmStore,
    pub warehouse: SeaOrmStore,
    pub stock: Stock,
    _databases: [TestDb; 2],
}

impl<T: Transport + Clone> Shop<T> {
    /// The participants are not running yet.
    pub async fn closed(db: TestDb, broker: T) -> Self {
        let second = another(&db).await;
        let (orders, warehouse) = (open(&db).await, open(&second).await);
        let engine = Engine::builder(orders.clone()).saga(SAGA).build().await.unwrap();
        messaging("orders", &orders, &broker).replies_to(&engine).start().await.unwrap();
        Self {
            broker,
            engine,
            orders,
            warehouse,
            stock: Stock::default(),
            _databases: [db, second],
        }
    }

    pub async fn open(db: TestDb, broker: T) -> Self {
        let shop = Self::closed(db, broker).await;
        shop.serve().await;
        shop
    }

    pub fn participants(&self) -> MessagingBuilder {
        messaging("warehouse", &self.warehouse, &self.broker)
            .serve(self.stock.clone())
            .serve(Carrier)
    }

    pub async fn serve(&self) -> Messaging {
        self.participants().start().await.unwrap()
    }

    pub async fn start(&self, key: &str, order: Order) -> Run<PlaceOrder> {
        self.engine.start(key, order).await.unwrap()
    }

    pub async fn place(&self, key: &str, order: Order) -> Outcome<PlaceOrder> {
        self.start(key, order).await.wait().await.unwrap()
    }
}
