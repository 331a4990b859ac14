//! A small application for operators to look at and fix.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use saga_core::{EngineBuilder, SagaId, prelude::*};
use serde::{Deserialize, Serialize};

/// A value that no operator may see.
pub const CARD: &str = "4000-0566-5566-5556";
/// Markup, and escapes that would drive a terminal. It is in every state and every error.
pub const HOSTILE: &str = "<script>alert(1)</script>\"'\u{1b}[2J\u{9b}31m";

/// How a purchase goes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    /// It is delivered.
    Delivered,
    /// Its charge waits for a callback.
    Paused,
    /// Nobody knows whether it was charged, so it stops for a person.
    InDoubt,
    /// It cannot be delivered, and is refunded. While the bank is down, that stops for a person.
    Refunded,
}

/// The state.
#[derive(Serialize, Deserialize, SagaState)]
pub struct Purchase {
    fate: Fate,
    #[saga_state(secret)]
    card: String,
    note: String,
    cents: u64,
    callback_url: Option<String>,
}

/// The participant. It has no idempotency, so a second refund shows. It begins down.
#[derive(Clone, Default)]
pub struct Bank {
    up: Arc<AtomicBool>,
    refunds: Arc<Mutex<Vec<String>>>,
}

impl Bank {
    /// Refunds work from now on.
    pub fn open(&self) {
        self.up.store(true, SeqCst);
    }

    /// Pays a purchase back.
    pub fn refund(&self, business_key: &str) {
        self.refunds.lock().push(business_key.to_owned());
    }

    /// The business key of each refund.
    pub fn refunds(&self) -> Vec<String> {
        self.refunds.lock().clone()
    }
}

/// The saga.
#[saga(name = "buy", version = 1)]
pub struct Buy {
    #[start]
    charge: Charge,
    deliver: Deliver,
}

#[saga_executor(command, state = Purchase, next(Deliver), resume = bool, in_doubt = manual)]
struct Charge(Bank);

impl Command for Charge {
    async fn process(&self, purchase: &mut Purchase, step: Step<Self>) -> StepResult<Self> {
        match (purchase.fate, step.wake()) {
            (Fate::InDoubt, _) => Err(StepError::unknown(HOSTILE)),
            (Fate::Paused, Wake::First) => {
                purchase.callback_url = Some(format!("/hook/{}", step.resume_token()));
                Ok(step.pause("ASKED", None))
            }
            _ => Ok(step.next::<Deliver>("CHARGED")),
        }
    }

    async fn revert(&self, _: &Purchase, step: Revert<Self>) -> RevertResult<Self> {
        if !self.0.up.load(SeqCst) {
            return Err(NonFatalError::retryable(format!("the bank is down {HOSTILE}")));
        }
        self.0.refund(step.business_key());
        Ok(step.done("REFUNDED"))
    }
}

#[saga_executor(pivot, state = Purchase)]
struct Deliver;

impl Pivot for Deliver {
    async fn process(&self, purchase: &mut Purchase, step: Step<Self>) -> StepResult<Self> {
        match purchase.fate {
            Fate::Refunded => Err(StepError::fatal("NO_SUCH_ADDRESS").with(HOSTILE, HOSTILE)),
            _ => Ok(step.complete("DELIVERED")),
        }
    }
}

/// An engine that runs [`Buy`], with two attempts a step unless its builder says otherwise.
#[derive(Clone)]
pub struct Kiosk {
    /// The engine.
    pub engine: Engine,
    /// Its participant.
    pub bank: Bank,
}

impl Kiosk {
    /// On `engine`'s store.
    pub async fn open(engine: EngineBuilder) -> Self {
        let twice = RetryPolicy::attempts(2).first_delay(Duration::from_millis(1));
        Self::with(engine.retry(twice)).await
    }

    /// With `engine`'s own retry policy.
    pub async fn with(engine: EngineBuilder) -> Self {
        let bank = Bank::default();
        let saga = Buy { charge: Charge(bank.clone()), deliver: Deliver };
        let engine = engine.lease(crate::PATIENCE).saga(saga).build().await.unwrap();
        Self { engine, bank }
    }

    /// Starts a purchase.
    pub async fn start(&self, key: &str, fate: Fate) -> saga_core::Run<Buy> {
        let (card, note) = (CARD.to_owned(), HOSTILE.to_owned());
        let purchase = Purchase { fate, card, note, cents: u64::MAX, callback_url: None };
        self.engine.start(key, purchase).await.unwrap()
    }

    /// Starts a purchase, and returns once it has ended, stopped or paused.
    pub async fn buy(&self, key: &str, fate: Fate) -> SagaId {
        self.start(key, fate).await.wait_idle().await.unwrap().id().clone()
    }

    /// Waits until a purchase has ended or needs a person.
    pub async fn outcome(&self, key: &str) -> Status {
        self.engine.find::<Buy>(key).await.unwrap().unwrap().wait().await.unwrap().status()
    }
}
