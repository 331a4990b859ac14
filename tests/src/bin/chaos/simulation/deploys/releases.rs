//! The releases of a second saga, a claim for expenses. Any of them may be deployed at any time.
//!
//! A step that stores a value also lists it in `stored`, which every release keeps. So any later
//! step can tell from its own state whether something has been lost.

use saga_core::EngineBuilder;
use serde::Serialize;
use serde_json::{Value, json};

use super::Office;

pub struct Release {
    pub register: fn(EngineBuilder, &Office) -> EngineBuilder,
    pub start: super::Start,
    pub approve: super::Approve,
}

/// The last one reads all that the others write.
pub const RELEASES: [Release; 6] = [
    first::RELEASE,
    added::RELEASE,
    renamed::RELEASE,
    removed::RELEASE,
    retyped::RELEASE,
    last::RELEASE,
];

/// The `values` that a type keeps, and their list.
fn fill<T: Serialize + serde::de::DeserializeOwned>(value: &mut T, values: Value) {
    let mut all = json!(value);
    let stored = all["stored"].as_array().cloned().unwrap_or_default();
    let listed = values.as_object().into_iter().flatten().map(|(_, value)| value.clone());
    all["stored"] = stored.into_iter().chain(listed).collect();
    all.as_object_mut().expect("a struct").extend(values.as_object().cloned().unwrap_or_default());
    *value = serde_json::from_value(all).expect("a release stores what it can read");
}

/// The listed values that are nowhere else in it, apart from one that may be dropped.
pub fn lost(value: &impl Serialize) -> Vec<Value> {
    let mut rest = json!(value);
    let stored = rest["stored"].take();
    let is_lost =
        |value: &&Value| *value != "legacy" && !rest.to_string().contains(&value.to_string());
    stored.as_array().into_iter().flatten().filter(is_lost).cloned().collect()
}

macro_rules! release {
    ($release:ident {
        state: $(#[$attribute:meta])* { $($fields:tt)* },
        filed: $filed:tt,
        booked: $booked:tt,
        approval: { $($approval_fields:tt)* } = $approved:tt,
        events: { $($variants:tt)* } = $event:expr,
        versions: [$($version:ident),+],
        listens: $listens:literal,
        $($item:item)*
    }) => {
        mod $release {
            use saga_core::prelude::*;
            use serde::{Deserialize, Serialize};

            use super::*;

            $($item)*

            #[derive(Default, Serialize, Deserialize, SagaState)]
            #[saga_state(event = Event)]
            $(#[$attribute])*
            pub struct Claim {
                pub stored: Vec<Value>,
                $($fields)*
            }

            #[derive(Default, Serialize, Deserialize)]
            pub struct Approval {
                stored: Vec<Value>,
                $($approval_fields)*
            }

            #[derive(SagaEvent)]
            pub enum Event {
                Done,
                $($variants)*
            }

            pub const RELEASE: Release = Release {
                register: |engine, office| {
                    let step = || office.clone();
                    let engine = engine $(.saga($version {
                        file: File(step()),
                        review: Review(step()),
                        book: Book(step()),
                    }))+;
                    let listens = $listens && office.has_listeners();
                    if listens { engine.listener::<V1>(office.clone()) } else { engine }
                },
                start: |engine, key| Box::pin(async move {
                    Ok(engine.start::<V1>(key, Claim::default()).await?.id().clone())
                }),
                approve: |engine, token| {
                    let mut approval = Approval::default();
                    fill(&mut approval, json!($approved));
                    engine.resume::<Review>(token, approval).delivery_id("approval")
                },
            };

            #[saga(name = "claim", version = 1)]
            struct V1 { #[start] file: File, review: Review, book: Book }

            #[saga(name = "claim", version = 2)]
            #[allow(dead_code, reason = "only later releases have it")]
            struct V2 { #[start] file: File, review: Review, book: Book }

            #[saga_executor(command, state = Claim, next(Review), in_doubt = revert)]
            struct File(Office);

            impl Command for File {
                async fn process(&self, claim: &mut Claim, step: Step<Self>) -> StepResult<Self> {
                    fill(claim, json!($filed));
                    Ok(step.next::<Review>($event))
                }

                async fn revert(&self, claim: &Claim, step: Revert<Self>) -> RevertResult<Self> {
                    self.0.check(step.saga_id(), "an undo", claim).await;
                    Ok(step.done(Event::Done))
                }
            }

            #[saga_executor(query, state = Claim, next(Book), resume = Approval)]
            struct Review(Office);

            impl Query for Review {
                async fn process(&self, claim: &mut Claim, step: Step<Self>) -> StepResult<Self> {
                    self.0.check(step.saga_id(), "the review", claim).await;
                    match step.wake() {
                        Wake::First => {
                            self.0.ask(step.resume_token());
                            return Ok(step.pause(Event::Done, crate::simulation::deploys::PATIENCE));
                        }
                        Wake::Resumed(approval) => self.0.check(step.saga_id(), "a callback", approval).await,
                        Wake::TimedOut => return Err(StepError::fatal("NOT_APPROVED")),
                    }
                    fill(claim, json!($booked));
                    Ok(step.next::<Book>(Event::Done))
                }
            }

            #[saga_executor(query, state = Claim)]
            struct Book(Office);

            impl Query for Book {
                async fn process(&self, claim: &mut Claim, step: Step<Self>) -> StepResult<Self> {
                    self.0.check(step.saga_id(), "the booking", claim).await;
                    Ok(step.complete(Event::Done))
                }
            }
        }
    };
}

release!(first {
    state: { pub amount: Option<u32>, pub card: Option<String>, pub old: Option<String>, pub how: Option<How> },
    filed: { "amount": 1250, "card": "card-1", "old": "legacy" },
    booked: { "how": "Cash" },
    approval: {} = {},
    events: {} = Event::Done,
    versions: [V1],
    listens: false,

    #[derive(Serialize, Deserialize)]
    pub enum How {
        Cash,
        #[serde(other)]
        Other,
    }
});

// A field inside `flatten`, a variant, a callback's field, an event, and a listener.
release!(added {
    state: {
        amount: Option<u32>, card: Option<String>, old: Option<String>, how: Option<How>,
        #[serde(flatten)] extras: Extras
    },
    filed: { "amount": 1250, "card": "card-1", "how": "Wallet" },
    booked: { "project": "project-1" },
    approval: { limit: Option<String> } = { "limit": "limit-1" },
    events: { Filed { copies: u8 } } = Event::Filed { copies: 2 },
    versions: [V1],
    listens: true,

    #[derive(Serialize, Deserialize)]
    pub enum How {
        Cash,
        Wallet,
    }

    #[derive(Default, Serialize, Deserialize)]
    pub struct Extras {
        pub project: Option<String>,
    }
});

// The mistake: `card` has another name, and nothing says so.
release!(renamed {
    state: { amount: Option<u32>, payment: Option<String>, old: Option<String>, how: Option<first::How> },
    filed: { "amount": 1250, "payment": "card-1" },
    booked: { "how": "Cash" },
    approval: {} = {},
    events: {} = Event::Done,
    versions: [V1],
    listens: true,
});

// A declared removal, an alias, and a new version.
release!(removed {
    state: #[saga_state(removed("old"))] {
        pub amount: Option<u32>, #[serde(alias = "payment")] pub card: Option<String>,
        pub how: Option<added::How>, #[serde(flatten)] pub extras: added::Extras
    },
    filed: { "amount": 1250, "card": "card-1" },
    booked: { "project": "project-1" },
    approval: { limit: Option<String> } = {},
    events: {} = Event::Done,
    versions: [V1, V2],
    listens: false,
});

macro_rules! second_revision {
    ($release:ident, $versions:tt, $listens:tt) => {
        release!($release {
            state: #[saga_state(revision = 2, from = removed::Claim)] {
                amount: Vec<u32>, card: Option<String>, how: Option<added::How>, project: Option<String>
            },
            filed: { "card": "card-1", "how": "Wallet" },
            booked: { "project": "project-1" },
            approval: { limit: Option<String> } = { "limit": "limit-1" },
            events: { Filed { copies: u8 } } = Event::Filed { copies: 2 },
            versions: $versions,
            listens: $listens,

            impl From<removed::Claim> for Claim {
                fn from(old: removed::Claim) -> Self {
                    let removed::Claim { stored, amount, card, how, extras } = old;
                    Self { stored, amount: amount.into_iter().collect(), card, how, project: extras.project }
                }
            }
        });
    };
}

second_revision!(retyped, [V1], false);
second_revision!(last, [V1, V2], true);
