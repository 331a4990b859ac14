//! The sagas in the fixtures. Their graphs are stored there, so they must not change.
//! Their keys last forever, because the steps that are in doubt there have been so ever since.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use saga_core::{EngineBuilder, StepContext, prelude::*};
use saga_store_seaorm::{Barrier, Reply, SeaOrmStore};
use serde::{Deserialize, Serialize};

/// What the world outside the database remembers.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    pub calls: BTreeMap<String, Call>,
    pub hold: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    key: String,
    pub token: String,
}

pub struct World {
    /// Whether the faults that leave each order in its status are over.
    healed: bool,
    stock: Barrier,
    pub notes: Mutex<Notes>,
    pub released: Mutex<Vec<String>>,
    pub told: Mutex<Vec<String>>,
}

impl World {
    pub fn new(store: &SeaOrmStore, healed: bool) -> Arc<Self> {
        let (notes, released, told) = Default::default();
        Arc::new(Self { healed, stock: store.barrier("stock.reserve"), notes, released, told })
    }

    pub async fn engine(self: &Arc<Self>, builder: EngineBuilder) -> Engine {
        let saga = PlaceOrder {
            reserve: ReserveStock(self.clone()),
            tell: TellWarehouse,
            pay: Pay(self.clone()),
            ticket: Ticket { issue: Issue(self.clone()) },
            close: Close,
        };
        let builder = builder.saga(saga).listener::<PlaceOrder>(Books(self.clone()));
        builder.listener_retry(RetryPolicy::attempts(1)).build().await.unwrap()
    }

    fn note(&self, step: &StepContext, what: &str) {
        let call = Call { key: step.key().to_string(), token: step.resume_token().to_string() };
        self.notes.lock().calls.insert(format!("{} {what}", step.business_key()), call);
    }

    fn troubles(&self, step: &StepContext, keys: &[&str]) -> bool {
        !self.healed && keys.contains(&step.business_key())
    }
}

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = Event)]
pub struct Order {
    pub cents: u64,
    pub tickets: usize,
    /// Long enough that a change to `tickets` is stored as an edit.
    pub address: String,
}

#[derive(Debug, PartialEq, SagaEvent)]
pub enum Event {
    Reserved { shelf: String },
    Released,
    ToldWarehouse,
    AskedBank,
    Paid,
    Closed,
}

#[saga(name = "place-order", version = 1)]
pub struct PlaceOrder {
    #[start]
    reserve: ReserveStock,
    tell: TellWarehouse,
    pay: Pay,
    ticket: Ticket,
    close: Close,
}

#[saga_executor(command, state = Order, next(Pay), in_doubt = revert, key_lifetime = forever)]
#[revert_after(start_from = TellWarehouse)]
pub struct ReserveStock(Arc<World>);

impl Command for ReserveStock {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let key = step.business_key();
        let reserve = async |_: &_| Ok(Reply::Done(key.to_owned()));
        let shelf = self.0.stock.run(step.key(), key, reserve).await?;
        step.send("warehouse.pick", &key, 1)?;
        Ok(step.next::<Pay>(Event::Reserved { shelf }))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.note(&step, "release");
        if self.0.troubles(&step, &["undoing"]) {
            std::future::pending::<()>().await;
        }
        let release = async |_: &_, shelf| {
            self.0.released.lock().push(shelf);
            Ok(())
        };
        self.0.stock.undo(&step, release).await?;
        step.hints().set("released", "yes");
        Ok(step.done(Event::Released))
    }
}

#[saga_executor(revert_after, of = ReserveStock)]
pub struct TellWarehouse;

impl RevertAfter for TellWarehouse {
    async fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
        Ok(step.complete(Event::ToldWarehouse))
    }
}

#[saga_executor(query, state = Order, resume = bool, fork_each(Ticket), join = Close)]
pub struct Pay(Arc<World>);

impl Query for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.note(&step, "pay");
        if self.0.troubles(&step, &["paused", "cancelled"]) {
            return Ok(step.pause(Event::AskedBank, None));
        } else if self.0.troubles(&step, &["declined"]) {
            return Err(StepError::fatal("DECLINED").with("code", 51));
        } else if self.0.troubles(&step, &["retrying"]) {
            return Err(StepError::unknown("no reply"));
        } else if self.0.troubles(&step, &["stopped", "held", "resolved"]) {
            return Err(StepError::manual("ask the bank"));
        } else if self.0.troubles(&step, &["crashed"]) {
            std::future::pending::<()>().await;
        }
        Ok(step.fork_each(vec![Seat(0), Seat(1)], Event::Paid))
    }
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Seat(u8);

#[saga(name = "ticket", version = 1)]
pub struct Ticket {
    #[start]
    issue: Issue,
}

#[saga_executor(command, state = Seat, resume = (), in_doubt = revert)]
pub struct Issue(Arc<World>);

impl Command for Issue {
    async fn process(&self, seat: &mut Seat, step: Step<Self>) -> StepResult<Self> {
        self.0.note(&step, &format!("issue {}", seat.0));
        let waits = self.0.troubles(&step, &["forked"]);
        Ok(if waits { step.pause("ASKED", None) } else { step.complete("ISSUED") })
    }

    async fn revert(&self, _: &Seat, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("VOIDED"))
    }
}

#[saga_executor(query, state = Order)]
pub struct Close;

impl Query for Close {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if step.business_key() == "undoing" {
            return Err(StepError::fatal("SOLD_OUT"));
        }
        order.tickets = step.branches::<Pay>()?.len();
        Ok(step.complete(Event::Closed))
    }
}

struct Books(Arc<World>);

impl Listener<Order> for Books {
    async fn on_finished(&self, notice: &Notice<Order>) -> ListenerResult {
        if !self.0.healed && notice.business_key() == "untold" {
            return Err("the books are closed".into());
        }
        self.0.told.lock().push(notice.business_key().to_owned());
        Ok(())
    }
}
