//! A clinic, whose sagas put a patient's name in every kind of payload.

use std::time::Duration;

use saga_core::{EngineBuilder, Run, prelude::*};
use serde::{Deserialize, Serialize};

/// A treatment's state.
#[derive(Clone, Serialize, Deserialize, SagaState)]
#[saga_state(event = Event)]
pub struct Case {
    /// Every step copies it into whatever it stores.
    #[saga_state(secret, index)]
    pub patient: String,
    /// What signals, branches and callbacks have added.
    pub notes: Vec<String>,
    /// The id by which the insurer answers.
    pub claim: String,
}

impl Case {
    /// A case with no notes.
    pub fn of(patient: &str, claim: &str) -> Self {
        Self { patient: patient.to_owned(), notes: Vec::new(), claim: claim.to_owned() }
    }
}

/// What the steps return.
#[derive(SagaEvent)]
pub enum Event {
    /// Any step.
    Seen {
        /// The patient.
        name: String,
    },
}

fn seen(case: &Case) -> Event {
    Event::Seen { name: case.patient.clone() }
}

/// Adds a note.
#[derive(Serialize, Deserialize)]
pub struct Note(pub String);

impl Signal<Case> for Note {
    fn apply(self, case: &mut Case, _: &Progress) -> Result<(), Rejected> {
        case.notes.push(self.0);
        Ok(())
    }
}

/// Forks two tests, of which one fails, and then waits for the insurer.
#[saga(name = "treat", version = 1, signals(Note))]
pub struct Treat {
    #[start]
    admit: Admit,
    test: Test,
    bill: Bill,
}

#[saga_executor(query, state = Case, fork_each(Test), wait = settled, join = Bill, service = "ward")]
struct Admit;

impl Query for Admit {
    async fn process(&self, case: &mut Case, step: Step<Self>) -> StepResult<Self> {
        let sample = |is_spoilt| Sample { donor: case.patient.clone(), is_spoilt };
        Ok(step.fork_each(vec![sample(false), sample(true)], seen(case)))
    }
}

/// Takes the insurer's answer.
#[saga_executor(query, state = Case, resume = String)]
pub struct Bill;

impl Query for Bill {
    async fn process(&self, case: &mut Case, step: Step<Self>) -> StepResult<Self> {
        if let Wake::Resumed(answer) = step.wake() {
            case.notes.push(answer.clone());
            return Ok(step.complete(seen(case)));
        }
        for sample in step.branches::<Admit>()? {
            case.notes.push(sample.map_or_else(|why| why.message().to_owned(), |it| it.donor));
        }
        step.send("insurer.claim", &case.patient, 1)?;
        step.correlate(&case.claim);
        Ok(step.pause(seen(case), None))
    }
}

#[derive(Serialize, Deserialize, SagaState)]
struct Sample {
    #[saga_state(index)]
    donor: String,
    is_spoilt: bool,
}

#[saga(name = "test", version = 1)]
struct Test(#[start] Analyse);

#[saga_executor(query, state = Sample)]
struct Analyse;

impl Query for Analyse {
    async fn process(&self, sample: &mut Sample, step: Step<Self>) -> StepResult<Self> {
        let donor = &sample.donor;
        if sample.is_spoilt {
            return Err(StepError::fatal(format!("{donor} must come again")).with("who", donor));
        }
        Ok(step.complete(format!("CLEAR {donor}")))
    }
}

/// An engine that runs treatments. Its lease outlasts a busy machine.
pub async fn open(engine: EngineBuilder) -> Engine {
    register(engine).build().await.unwrap()
}

/// The same, before it is built.
pub fn register(engine: EngineBuilder) -> EngineBuilder {
    let saga = Treat { admit: Admit, test: Test(Analyse), bill: Bill };
    engine.saga(saga).lease(Duration::from_secs(8))
}

/// Starts a treatment whose claim is its business key, and waits until it needs the insurer.
pub async fn admit(engine: &Engine, key: &str, patient: &str) -> Run<Treat> {
    let run = engine.start::<Treat>(key, Case::of(patient, key)).await.unwrap();
    until_billed(&run).await;
    run
}

/// Waits until a treatment needs the insurer.
pub async fn until_billed(run: &Run<Treat>) {
    let waits = async || {
        let waiting = run.snapshot().await.unwrap().waiting();
        matches!(waiting, Some(saga_core::Waiting::Callback { .. }))
    };
    crate::eventually("the claim", waits).await;
}

/// Answers for the insurer, and waits until the treatment has succeeded.
pub async fn discharge(run: &Run<Treat>, answer: &str) -> Case {
    run.resume::<Bill>(answer.to_owned()).await.unwrap();
    let outcome = run.wait().await.unwrap();
    assert_eq!(outcome.status(), Status::Succeeded);
    outcome.into_state()
}
