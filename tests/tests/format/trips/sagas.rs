//! The sagas and the flow in the fixture. Their graphs are stored there, so they must not change.
//! Their keys last forever, because the steps that are in doubt there have been so ever since.
//!
//! What a trip does is chosen by its business key.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use saga_core::{EngineBuilder, StepContext, prelude::*};
use saga_store_seaorm::{Barrier, Choreography, Reply, SeaOrmStore};
use serde::{Deserialize, Serialize};

/// How often the trip `long` pays before it pauses.
pub const LONG: u32 = 40;

/// What the world outside the database remembers.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    pub calls: BTreeMap<String, Call>,
    pub hold: String,
    /// For each saga's id, its history as the release told it, an entry a line.
    pub histories: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub key: String,
    pub token: String,
}

pub struct World {
    /// Whether the faults that leave each trip where it stands are over.
    healed: bool,
    rooms: Barrier,
    pub notes: Mutex<Notes>,
    pub released: Mutex<Vec<String>>,
    pub finished: Mutex<Vec<String>>,
}

impl World {
    pub fn new(store: &SeaOrmStore, healed: bool) -> Arc<Self> {
        let (notes, released, finished) = Default::default();
        Arc::new(Self { healed, rooms: store.barrier("hotel.book"), notes, released, finished })
    }

    pub async fn engine(self: &Arc<Self>, builder: EngineBuilder) -> Engine {
        let (book, pay) = (|| Book(self.clone()), || Pay(self.clone()));
        let (sign, leg) = (|| Sign(self.clone()), || Leg { issue: Issue(self.clone()) });
        let (split, close) = (Split, Close);
        let first = Travel { book: book(), pay: pay(), sign: sign(), split, leg: leg(), close };
        let (split, close) = (Split, Close);
        let second = TravelV2 { book: book(), pay: pay(), sign: sign(), split, leg: leg(), close };
        let builder = builder.saga(first).saga(second).start_on::<Travel>();
        let builder = builder.listener::<Travel>(Books(self.clone()));
        builder.listener_retry(RetryPolicy::attempts(1)).build().await.unwrap()
    }

    pub fn has_seen(&self, call: &str) -> bool {
        self.notes.lock().calls.contains_key(call)
    }

    /// Notes the call, and returns the business key while its fault lasts.
    fn call<'a>(&self, step: &'a StepContext, what: &str) -> &'a str {
        let call = Call { key: step.key().to_string(), token: step.resume_token().to_string() };
        self.notes.lock().calls.insert(format!("{} {what}", step.business_key()), call);
        if self.healed { "" } else { step.business_key() }
    }
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Trip {
    pub paid: u32,
    pub legs: usize,
    /// Long enough that a change to the other fields is stored as an edit.
    pub route: String,
}

#[saga(name = "travel", version = 1)]
pub struct Travel {
    #[start]
    book: Book,
    pay: Pay,
    sign: Sign,
    split: Split,
    leg: Leg,
    close: Close,
}

#[saga(name = "travel", version = 2)]
pub struct TravelV2 {
    #[start]
    book: Book,
    pay: Pay,
    sign: Sign,
    split: Split,
    leg: Leg,
    close: Close,
}

#[saga_executor(command, state = Trip, next(Pay), in_doubt = revert, revert_resume = (), key_lifetime = forever)]
pub struct Book(Arc<World>);

impl Command for Book {
    async fn process(&self, _: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        self.0.call(&step, "book");
        let key = step.business_key();
        let book = async |_: &_| {
            Ok(if key == "refused" { Reply::refused("FULL") } else { Reply::Done(key.to_owned()) })
        };
        self.0.rooms.run(step.key(), key, book).await?;
        for letter in ["confirmation", "map"] {
            step.send("mail.send", &format!("{key} {letter}"), 1)?;
        }
        Ok(step.next::<Pay>("BOOKED"))
    }

    async fn revert(&self, _: &Trip, step: Revert<Self>) -> RevertResult<Self> {
        if self.0.call(&step, "release") == "undo-paused" {
            step.hints().set("desk", 7);
            return Ok(step.pause("ASKED_BACK", None));
        }
        let release = async |_: &_, room| {
            self.0.released.lock().push(room);
            Ok(())
        };
        self.0.rooms.undo(&step, release).await?;
        Ok(step.done("RELEASED"))
    }
}

#[saga_executor(
    command, state = Trip, next(Pay, Sign, Split), resume = u32, in_doubt = confirm, service = "bank",
    key_lifetime = forever
)]
pub struct Pay(Arc<World>);

impl Command for Pay {
    async fn process(&self, trip: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        let fault = self.0.call(&step, "pay");
        if let Wake::Resumed(cents) = step.wake() {
            trip.paid += cents;
            return Ok(step.next::<Split>("PAID"));
        }
        match fault {
            "long" | "runaway" if fault == "runaway" || step.visit() < LONG => {
                trip.paid += 1;
                Ok(step.next::<Pay>("PAID_PART"))
            }
            "recovered" | "crashed" if !step.last_attempt_unknown() => std::future::pending().await,
            "paused" | "long" | "moved" | "recovered" | "bad-callback" | "held" | "cancelled"
            | "unreadable" => Ok(step.pause("ASKED", None)),
            "handed-on" => Ok(step.pause_then::<Sign>("ASKED", None)),
            "sleeping" => Ok(step.sleep::<Split>("PAID", Duration::from_secs(2))),
            "retrying" => Err(StepError::retryable("BUSY")),
            "declined" | "undo-paused" => Err(StepError::fatal("DECLINED").with("code", 51)),
            "stopped" | "resolved" | "marked" => Err(StepError::manual("ask the bank")),
            _ => Ok(step.next::<Split>("PAID")),
        }
    }

    async fn revert(&self, _: &Trip, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("REFUNDED"))
    }
}

impl Confirm for Pay {
    async fn confirm(&self, _: &mut Trip, step: Check<Self>) -> ConfirmResult<Self> {
        Ok(step.not_applied())
    }
}

#[saga_executor(query, state = Trip, next(Split), resume = bool)]
pub struct Sign(Arc<World>);

impl Query for Sign {
    async fn process(&self, _: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        self.0.call(&step, "sign");
        Ok(step.next::<Split>("SIGNED"))
    }
}

#[saga_executor(query, state = Trip, fork_each(Leg), join = Close)]
pub struct Split;

impl Query for Split {
    async fn process(&self, _: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork_each(vec![Seat(0), Seat(1)], "SPLIT"))
    }
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Seat(u8);

#[saga(name = "leg", version = 1)]
pub struct Leg {
    #[start]
    issue: Issue,
}

#[saga_executor(command, state = Seat, resume = (), in_doubt = revert)]
pub struct Issue(Arc<World>);

impl Command for Issue {
    async fn process(&self, seat: &mut Seat, step: Step<Self>) -> StepResult<Self> {
        let fault = self.0.call(&step, &format!("issue {}", seat.0));
        match (fault, seat.0, step.wake()) {
            ("forked", _, _) | ("unjoined", 1, Wake::First) => Ok(step.pause("ASKED", None)),
            ("branch-failed", 1, _) => Err(StepError::fatal("SOLD_OUT")),
            _ => Ok(step.complete("ISSUED")),
        }
    }

    async fn revert(&self, _: &Seat, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("VOIDED"))
    }
}

#[saga_executor(query, state = Trip)]
pub struct Close;

impl Query for Close {
    async fn process(&self, trip: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        trip.legs = step.branches::<Split>()?.len();
        Ok(step.complete("CLOSED"))
    }
}

struct Books(Arc<World>);

impl Listener<Trip> for Books {
    async fn on_finished(&self, notice: &Notice<Trip>) -> ListenerResult {
        if !self.0.healed && notice.business_key() == "untold" {
            return Err("the books are closed".into());
        }
        self.0.finished.lock().push(notice.business_key().to_owned());
        Ok(())
    }
}

#[derive(SagaEvent)]
pub enum Parcel {
    Posted { grams: u32 },
    Delivered,
}

impl Choreography for Parcel {
    const FLOW: &str = "parcel";

    fn ends_flow(&self) -> bool {
        matches!(self, Self::Delivered)
    }
}
