//! A saga that is reached while it runs: by a provider's id, by its business key and by a signal.

#![allow(missing_docs, reason = "the names say it all")]

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use saga_core::{EngineBuilder, ResumeToken, SagaId, prelude::*};
use serde::{Deserialize, Serialize};

/// How long each of its steps waits for a callback.
pub const WAIT: Duration = Duration::from_secs(20);
/// How long a call takes, so that something can arrive during it.
pub const CALL: Duration = Duration::from_millis(30);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, SagaState)]
pub struct Parcel {
    #[saga_state(index)]
    pub customer: String,
    #[saga_state(index)]
    pub addresses: Vec<String>,
    /// The id that the bank is going to give.
    pub next_payment_id: String,
    #[saga_state(index)]
    pub payment_id: Option<String>,
    /// The notes of the callbacks that steps have taken.
    pub notes: Vec<String>,
    /// `Authorize` and `Review` go on at their time-out.
    pub is_trusted: bool,
    /// No step times out.
    pub is_patient: bool,
}

impl Parcel {
    pub fn new(payment_id: &str) -> Self {
        Self {
            customer: "c-17".to_owned(),
            addresses: vec!["home".to_owned()],
            next_payment_id: payment_id.to_owned(),
            is_patient: true,
            ..Self::default()
        }
    }

    fn patience(&self) -> Option<Duration> {
        (!self.is_patient).then_some(WAIT)
    }

    fn take(&mut self, wake: &Wake<Verdict>) -> Result<(), StepError> {
        match wake {
            Wake::Resumed(Verdict { approved: true, note }) => self.notes.push(note.clone()),
            Wake::TimedOut if self.is_trusted => {}
            _ => return Err(StepError::fatal("NOT_APPROVED")),
        }
        Ok(())
    }
}

/// Both steps take it, as two providers' payloads may look alike.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Verdict {
    pub approved: bool,
    pub note: String,
}

pub fn approved(note: &str) -> Verdict {
    Verdict { approved: true, note: note.to_owned() }
}

#[derive(Serialize, Deserialize)]
pub struct ChangeAddress(pub String);

impl Signal<Parcel> for ChangeAddress {
    fn apply(self, parcel: &mut Parcel, saga: &Progress) -> Result<(), Rejected> {
        assert_ne!(self.0, "panic");
        parcel.addresses.push(self.0);
        if saga.has_begun::<Ship>() { Err(Rejected::because("SHIPPED")) } else { Ok(()) }
    }
}

/// What the participants have seen of one saga.
#[derive(Debug, Clone, Default)]
pub struct File {
    pub tokens: BTreeMap<&'static str, ResumeToken>,
    pub voided: Vec<Option<String>>,
    pub shipped_to: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Depot(Arc<Mutex<BTreeMap<SagaId, File>>>);

impl Depot {
    pub fn saga(&self) -> Deliver {
        Deliver {
            authorize: Authorize(self.clone()),
            review: Review(self.clone()),
            ship: Ship(self.clone()),
        }
    }

    pub fn register(&self, engine: EngineBuilder) -> EngineBuilder {
        engine.saga(self.saga())
    }

    pub fn file(&self, id: &SagaId) -> parking_lot::MappedMutexGuard<'_, File> {
        MutexGuard::map(self.0.lock(), |files| files.entry(id.clone()).or_default())
    }
}

#[saga(name = "deliver", version = 1, signals(ChangeAddress))]
pub struct Deliver {
    #[start]
    authorize: Authorize,
    review: Review,
    ship: Ship,
}

#[saga_executor(command, state = Parcel, next(Review), resume = Verdict, in_doubt = revert)]
pub struct Authorize(Depot);

impl Command for Authorize {
    async fn process(&self, parcel: &mut Parcel, step: Step<Self>) -> StepResult<Self> {
        self.0.file(step.saga_id()).tokens.insert("authorize", step.resume_token());
        tokio::time::sleep(CALL).await;
        if matches!(step.wake(), Wake::First) {
            step.correlate(parcel.payment_id.insert(parcel.next_payment_id.clone()));
            return Ok(step.pause("ASKED", parcel.patience()));
        }
        parcel.take(step.wake())?;
        Ok(step.next::<Review>("AUTHORIZED"))
    }

    async fn revert(&self, parcel: &Parcel, step: Revert<Self>) -> RevertResult<Self> {
        self.0.file(step.saga_id()).voided.push(parcel.payment_id.clone());
        Ok(step.done("VOIDED"))
    }
}

#[saga_executor(query, state = Parcel, next(Ship), resume = Verdict, on_timeout = rewind)]
pub struct Review(Depot);

impl Query for Review {
    async fn process(&self, parcel: &mut Parcel, step: Step<Self>) -> StepResult<Self> {
        self.0.file(step.saga_id()).tokens.insert("review", step.resume_token());
        tokio::time::sleep(CALL).await;
        if matches!(step.wake(), Wake::First) {
            parcel.notes.push("in review".to_owned());
            return Ok(step.pause("QUEUED", parcel.patience()));
        }
        parcel.take(step.wake())?;
        Ok(step.next::<Ship>("REVIEWED"))
    }
}

#[saga_executor(pivot, state = Parcel)]
pub struct Ship(Depot);

impl Pivot for Ship {
    async fn process(&self, parcel: &mut Parcel, step: Step<Self>) -> StepResult<Self> {
        self.0.file(step.saga_id()).shipped_to.extend(parcel.addresses.last().cloned());
        tokio::time::sleep(CALL).await;
        Ok(step.complete("SHIPPED"))
    }
}
