//! An order saga whose participants can be given a bug.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use saga_core::{Outcome, prelude::*};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq)]
pub enum Bug {
    ChargesEveryCall,
    RefundsEveryCall,
    KeepsTheStock,
    RestoresStockNeverTaken,
    AcceptsAnUndoneKey,
    PanicsWhileUndoing,
}

#[derive(Default)]
pub struct Books {
    pub stock_taken: i64,
    pub charged: i64,
    pub parcels: usize,
    applied: HashSet<String>,
    undone: HashSet<String>,
}

#[derive(Clone, Default)]
pub struct Shop {
    pub bug: Option<Bug>,
    pub books: Arc<Mutex<Books>>,
}

impl Shop {
    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    fn apply(&self, key: &str, always: bool, effect: impl FnOnce(&mut Books)) {
        let mut books = self.books.lock();
        let refused = books.undone.contains(key) && !self.has(Bug::AcceptsAnUndoneKey);
        if !refused && (books.applied.insert(key.to_owned()) || always) {
            effect(&mut books);
        }
    }

    /// Returns whether the key was applied, and whether this is its first undo.
    fn undo(&self, key: &str) -> (bool, bool) {
        let mut books = self.books.lock();
        (books.applied.contains(key), books.undone.insert(key.to_owned()))
    }

    pub fn saga(&self) -> PlaceOrder {
        PlaceOrder {
            check_user: CheckUser,
            review: Review,
            reserve: Reserve(self.clone()),
            charge: Charge(self.clone()),
            warn: Warn,
            ship: Ship(self.clone()),
        }
    }

    pub async fn balances(&self, done: &Outcome<PlaceOrder>) {
        let books = self.books.lock();
        let sold = i64::from(done.status() == Status::Succeeded);
        assert_eq!(books.charged, sold * done.state().cents, "cents charged");
        assert_eq!(books.stock_taken, sold, "stock taken");
        assert_eq!(books.parcels as i64, sold, "parcels");
    }
}

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = Event)]
pub struct Order {
    pub cents: i64,
}

#[derive(Debug, PartialEq, SagaEvent)]
pub enum Event {
    Checked,
    Reviewed,
    Reserved,
    Released,
    Charged { cents: i64 },
    Warned,
    Refunded,
    Shipped,
}

#[saga(name = "place-order", version = 1)]
pub struct PlaceOrder {
    #[start]
    check_user: CheckUser,
    review: Review,
    reserve: Reserve,
    charge: Charge,
    warn: Warn,
    ship: Ship,
}

#[saga_executor(query, state = Order, next(Reserve, Review))]
pub struct CheckUser;

impl Query for CheckUser {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        match order.cents {
            ..=0 => Err(StepError::fatal("NOTHING_TO_PAY").with("cents", order.cents)),
            1..10_000 => Ok(step.next::<Reserve>(Event::Checked)),
            _ => Ok(step.next::<Review>(Event::Checked)),
        }
    }
}

#[saga_executor(query, blocking, state = Order, next(Reserve))]
pub struct Review;

impl BlockingQuery for Review {
    fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<Reserve>(Event::Reviewed))
    }
}

#[saga_executor(command, state = Order, next(Charge), in_doubt = revert)]
pub struct Reserve(pub Shop);

impl Command for Reserve {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.apply(step.key(), false, |books| books.stock_taken += 1);
        Ok(step.next::<Charge>(Event::Reserved))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        assert!(!self.0.has(Bug::PanicsWhileUndoing), "the shelf is on fire");
        let (applied, first) = self.0.undo(step.forward_key());
        let restores = applied || self.0.has(Bug::RestoresStockNeverTaken);
        if restores && first && !self.0.has(Bug::KeepsTheStock) {
            self.0.books.lock().stock_taken -= 1;
        }
        Ok(step.done(Event::Released))
    }
}

#[saga_executor(command, state = Order, next(Ship), in_doubt = revert)]
#[revert_before(start_from = Warn)]
pub struct Charge(pub Shop);

impl Command for Charge {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let always = self.0.has(Bug::ChargesEveryCall);
        self.0.apply(step.key(), always, |books| books.charged += order.cents);
        Ok(step.next::<Ship>(Event::Charged { cents: order.cents }))
    }

    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        let (applied, first) = self.0.undo(step.forward_key());
        if applied && (first || self.0.has(Bug::RefundsEveryCall)) {
            self.0.books.lock().charged -= order.cents;
        }
        Ok(step.done(Event::Refunded))
    }
}

#[saga_executor(revert_before, of = Charge)]
pub struct Warn;

impl RevertBefore for Warn {
    async fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
        step.hints().set("warned", step.forward_key());
        Ok(step.complete(Event::Warned))
    }
}

#[saga_executor(pivot, state = Order)]
pub struct Ship(Shop);

impl Pivot for Ship {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.apply(step.key(), false, |books| books.parcels += 1);
        Ok(step.complete(Event::Shipped))
    }
}
