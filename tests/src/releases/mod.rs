//! One small saga in many releases, each of which states only how it differs from the first.
//!
//! The saga authorizes a payment, waits for an approval, and ships.

#![allow(missing_docs, reason = "the names say it all")]

pub mod changed;

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use saga_core::{ResumeToken, prelude::*};
use serde::Serialize;
use serde_json::Value;

/// The types of the first release.
pub mod first {
    pub use saga_core::prelude::*;
    pub use serde::{Deserialize, Serialize};

    #[derive(Default, Serialize, Deserialize, SagaState)]
    #[saga_state(event = Event)]
    pub struct Order {
        pub total: u32,
        pub auth: Option<String>,
        pub coupon: Option<String>,
        pub method: Method,
        pub address: Address,
    }

    #[derive(Default, Serialize, Deserialize)]
    pub enum Method {
        #[default]
        Unknown,
        Card,
    }

    #[derive(Default, Serialize, Deserialize)]
    pub struct Address {
        pub city: String,
        pub zip: String,
    }

    #[derive(Default, Serialize, Deserialize)]
    pub struct Approval {
        pub by: String,
    }

    #[derive(SagaEvent)]
    pub enum Event {
        Authorized { fee: u32 },
        Done,
    }

    pub const AUTHORIZED: Event = Event::Authorized { fee: 3 };
    pub const DONE: Event = Event::Done;

    /// What the authorization leaves in the state. A release takes what it knows of this.
    pub const FILLED: &str = r#"{"total": 900, "auth": "auth-1", "payment": "auth-1",
        "price": {"cents": 900}, "method": "Card", "points": 17,
        "address": {"city": "Oslo", "zip": "0150", "floor": 4}}"#;
}

/// The participants, and a listener for any release.
#[derive(Clone, Default)]
pub struct Bank(Arc<Mutex<Books>>);

#[derive(Default)]
pub struct Books {
    pub authorized: BTreeSet<String>,
    pub tokens: Vec<ResumeToken>,
    pub approvals: Vec<Value>,
    /// The state that each undo saw.
    pub undone: Vec<Value>,
    pub shipped: Vec<Value>,
    /// Each notice's sequence number, and its event's name or else the status.
    pub heard: BTreeSet<(u32, String)>,
}

impl Bank {
    pub fn books(&self) -> parking_lot::MutexGuard<'_, Books> {
        self.0.lock()
    }

    /// It voids by the id in the state, as real undos do, unless the step never stored that.
    pub fn void(&self, order: &impl Serialize, key: &str, in_doubt: bool) {
        let (order, mut books) = (serde_json::json!(order), self.books());
        if in_doubt || order.to_string().contains("auth-1") {
            books.authorized.remove(key);
        }
        books.undone.push(order);
    }
}

impl<S: SagaState> Listener<S> for Bank {
    async fn on_step_processed(&self, notice: &Notice<S>) -> ListenerResult {
        let event = notice.event().map(|event| event.to_stored()).transpose()?;
        let name = event.as_ref().map_or("an unknown event", |event| event.name());
        self.books().heard.insert((notice.sequence(), name.to_owned()));
        Ok(())
    }

    async fn on_finished(&self, notice: &Notice<S>) -> ListenerResult {
        self.books().heard.insert((notice.sequence(), notice.status().to_string()));
        Ok(())
    }
}

/// Declares a module with a release. Its items take the place of those of [`first`], and the
/// arguments in brackets that of the saga's.
#[macro_export]
macro_rules! release {
    ($release:ident { $($item:item)* }) => {
        $crate::release!($release(name = "purchase", version = 1) { $($item)* });
    };
    ($release:ident($($saga:tt)*) { $($item:item)* }) => {
        #[allow(dead_code, reason = "a test uses only some of it")]
        pub mod $release {
            use $crate::releases::Bank;
            pub use $crate::releases::first::*;

            $($item)*

            pub fn saga(bank: &Bank) -> Purchase {
                Purchase { authorize: Authorize(bank.clone()), review: Review(bank.clone()), ship: Ship(bank.clone()) }
            }

            #[saga($($saga)*)]
            pub struct Purchase {
                #[start]
                authorize: Authorize,
                review: Review,
                ship: Ship,
            }

            #[saga_executor(command, state = Order, next(Review), in_doubt = revert)]
            pub struct Authorize(Bank);

            impl Command for Authorize {
                async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
                    self.0.books().authorized.insert(step.key().to_string());
                    *order = serde_json::from_str(FILLED).manual()?;
                    Ok(step.next::<Review>(AUTHORIZED))
                }

                async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
                    self.0.void(order, step.forward_key(), step.in_doubt());
                    Ok(step.done(DONE))
                }
            }

            #[saga_executor(query, state = Order, next(Ship), resume = Approval)]
            pub struct Review(Bank);

            impl Query for Review {
                async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
                    let mut books = self.0.books();
                    let Wake::Resumed(approval) = step.wake() else {
                        books.tokens.push(step.resume_token());
                        return Ok(step.pause(DONE, None));
                    };
                    books.approvals.push(serde_json::json!(approval));
                    Ok(step.next::<Ship>(DONE))
                }
            }

            #[saga_executor(query, state = Order)]
            pub struct Ship(Bank);

            impl Query for Ship {
                async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
                    self.0.books().shipped.push(serde_json::json!(order));
                    Ok(step.complete(DONE))
                }
            }
        }
    };
}

/// Declares `Order` with these attributes and fields.
#[macro_export]
macro_rules! order {
    ($(#[$attribute:meta])* { $($(#[$of_field:meta])* $field:ident: $type:ty),* }) => {
        #[derive(Default, Serialize, Deserialize, SagaState)]
        #[saga_state(event = Event)]
        $(#[$attribute])*
        pub struct Order { $($(#[$of_field])* pub $field: $type),* }
    };
}
