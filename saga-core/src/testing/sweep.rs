use std::{
    collections::{HashSet, VecDeque},
    fmt,
    rc::Rc,
};

use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use super::{
    coverage,
    fault::Fault,
    judge::{self, Verdict},
    pause::{Method, Pause},
    report::{CASE_VARIABLE, Case, Finding, SweepReport},
    saga_test::{SagaTest, expect},
    script::{Call, Target},
};
use crate::{
    EngineBuilder, Error, Outcome,
    definition::{
        executor::Executor,
        markers::{Resumes, RevertResumes},
        saga::{Blueprint, Saga},
        state::SagaState,
    },
    machine::instance::Task,
};

/// How many calls of one method get faults, in a loop or among like branches.
const ROUNDS: u32 = 3;

type Preparation<P, S> = Box<dyn Fn(&Rc<P>, &mut SagaTest<S>)>;

/// Runs a saga once for each [`Fault`] at each of its calls, and checks an invariant after each.
///
/// It begins with no fault. Every call that a run reaches for the first time, such as a `revert`
/// behind a fatal error, then gets each fault in turn, on top of those that led to it.
#[must_use = "a sweep runs when `check` is awaited"]
pub struct Sweep<P, S: Saga> {
    participants: Box<dyn Fn() -> LocalBoxFuture<'static, P>>,
    saga: Rc<dyn Fn(&P) -> S>,
    inputs: Vec<S::State>,
    preparations: Vec<Preparation<P, S>>,
    skipped: Vec<(Fault, &'static str)>,
    only: Option<String>,
}

impl<P: 'static, S: Saga> Sweep<P, S> {
    /// `participants` makes fresh ones for each run. `saga` builds the executors that call them, at
    /// the start and after each crash.
    pub fn new(
        participants: impl AsyncFn() -> P + 'static,
        saga: impl Fn(&P) -> S + 'static,
        input: S::State,
    ) -> Self {
        let participants = Rc::new(participants);
        Self {
            participants: Box::new(move || {
                let participants = participants.clone();
                Box::pin(async move { participants().await })
            }),
            saga: Rc::new(saga),
            inputs: vec![input],
            preparations: Vec::new(),
            skipped: Vec::new(),
            only: std::env::var(CASE_VARIABLE).ok().filter(|case| !case.trim().is_empty()),
        }
    }

    /// Sweeps another input too, to reach edges that the first does not.
    pub fn input(mut self, input: S::State) -> Self {
        self.inputs.push(input);
        self
    }

    /// Adds a listener or a setting to the engine of each run.
    pub fn configure(
        self,
        configure: impl Fn(&P, EngineBuilder) -> EngineBuilder + 'static,
    ) -> Self {
        self.prepare(configure, |test, participants, configure| {
            test.configure(move |builder| configure(&participants, builder));
        })
    }

    /// Plays the participant that `E` waits for: it acts, and returns its callback's payload.
    ///
    /// Without it, a pause can only time out.
    pub fn answer<E: Executor + Resumes<Payload: Serialize>>(
        self,
        participant: impl AsyncFn(&P, &Pause<E::State>) -> E::Payload + 'static,
    ) -> Self {
        self.prepare(participant, |test, participants, answer| {
            test.answer::<E>(async move |pause| answer(&participants, pause).await);
        })
    }

    /// [`answer`](Self::answer) for the `revert` of the command `E`.
    pub fn answer_revert<E: Executor + RevertResumes<Payload: Serialize>>(
        self,
        participant: impl AsyncFn(&P, &Pause<E::State>) -> E::Payload + 'static,
    ) -> Self {
        self.prepare(participant, |test, participants, answer| {
            test.answer_revert::<E>(async move |pause| answer(&participants, pause).await);
        })
    }

    fn prepare<T: 'static>(mut self, with: T, step: fn(&mut SagaTest<S>, Rc<P>, Rc<T>)) -> Self {
        let with = Rc::new(with);
        self.preparations.push(Box::new(move |participants, test| {
            step(test, participants.clone(), with.clone())
        }));
        self
    }

    /// Leaves out a fault that cannot happen at `E`, in any of its methods.
    pub fn skip<E: Executor>(mut self, fault: Fault) -> Self {
        self.skipped.push((fault, E::NODE.link.name));
        self
    }

    /// Runs only this case of a report, as the environment variable `SAGA_CASE` does.
    pub fn only(mut self, case: impl Into<String>) -> Self {
        self.only = Some(case.into());
        self
    }

    /// Sweeps, and prints the report. `invariant` asserts on the participants after each run.
    ///
    /// # Panics
    ///
    /// With the report, if any run went wrong.
    #[track_caller]
    pub fn check(
        self,
        invariant: impl AsyncFn(&P, &Outcome<S>),
    ) -> impl Future<Output = SweepReport> {
        let caller = std::panic::Location::caller();
        async move {
            let report = self.run(invariant).await;
            assert!(report.findings.is_empty(), "{caller}: {report}");
            println!("{report}");
            report
        }
    }

    /// Like [`check`](Self::check), but only returns the report.
    ///
    /// # Panics
    ///
    /// If the engine refuses the saga, or the case to run alone is not one of its cases.
    pub async fn run(self, invariant: impl AsyncFn(&P, &Outcome<S>)) -> SweepReport {
        let mut report = SweepReport { saga: S::NAME, ..SweepReport::default() };
        let (mut ahead, mut seen, mut reached) =
            (self.first_cases(), HashSet::new(), HashSet::new());
        while let Some(case) = ahead.pop_front() {
            let (test, passed) = self.run_case(&case, &invariant, &mut report).await;
            let mut log = test.rig.script.log.lock();
            reached.extend(log.reached.drain());
            if self.only.is_some() {
                let sites: Vec<_> = log.calls.iter().map(Call::site).collect();
                let (saga, sites) = (S::NAME, sites.join(", "));
                assert!(log.planned.is_empty(), "`{saga}` has no case `{case}`: it called {sites}");
                return report;
            }
            // Whatever was piled on a run that is wrong already would be wrong too.
            let calls = log.calls.iter().filter(|call| passed && call.round <= ROUNDS);
            for call in
                calls.filter(|call| seen.insert((case.input, call.site(), call.circumstances)))
            {
                let is_answered = |to: Method| test.rig.answers.iter().any(|(of, _)| *of == to);
                let faults = self.faults_at(call, call.receiver.is_some_and(is_answered));
                ahead.extend(faults.map(|fault| {
                    let mut next = case.clone();
                    next.faults.push((fault, call.site()));
                    next
                }));
            }
        }
        let mut blueprint = Blueprint::of((self.saga)(&(self.participants)().await));
        coverage::reachable(&mut blueprint, true, &mut report.unreached);
        report.unreached.retain(|way| !reached.contains(way));
        report
    }

    fn first_cases(&self) -> VecDeque<Case> {
        let Some(text) = &self.only else {
            return (0..self.inputs.len())
                .map(|input| Case { input, faults: Vec::new() })
                .collect();
        };
        let case: Case = text.parse().unwrap_or_else(|why| panic!("the case cannot run: {why}"));
        assert!(case.input < self.inputs.len(), "the sweep has no input {}", case.input + 1);
        [case].into()
    }

    fn faults_at(&self, call: &Call, is_answered: bool) -> impl Iterator<Item = Fault> {
        let place = &call.place;
        let applies = move |fault: &Fault| match fault {
            // On a callback a fatal error is a decline, which only the participant may give.
            Fault::Fatal | Fault::LateCall => !call.woken,
            // Going forward, a lost reply covers the retry.
            Fault::Unavailable => !Fault::Fatal.fits(place.kind, place.task),
            Fault::Cancel => place.task != Task::Confirm,
            _ => !fault.needs_pause() || is_answered,
        };
        let wanted = move |fault: &Fault| {
            fault.fits(place.kind, place.task)
                && !self.skipped.contains(&(*fault, place.method().0))
        };
        Fault::ALL.iter().copied().filter(wanted).filter(applies)
    }

    /// Returns the test, and whether nothing was wrong.
    async fn run_case(
        &self,
        case: &Case,
        invariant: &impl AsyncFn(&P, &Outcome<S>),
        report: &mut SweepReport,
    ) -> (SagaTest<S>, bool) {
        let participants = Rc::new((self.participants)().await);
        let (saga, theirs) = (self.saga.clone(), participants.clone());
        let copy = S::State::CODEC.store(&self.inputs[case.input], 0).map_err(Error::BadState);
        let mut test = SagaTest::new(move || saga(&theirs), expect(copy).1);
        self.preparations.iter().for_each(|prepare| prepare(&participants, &mut test));
        let plan = case.faults.iter().map(|(fault, site)| (Target::Site(site.clone()), *fault));
        test.rig.script.log.lock().planned.extend(plan);

        let outcome = test.finish().await;
        let reports = expect(test.rig.reports().await);
        let verdict = match judge::before_invariant(&test.rig, &reports) {
            Some(verdict) => verdict,
            None => judge::by_invariant(async { invariant(&participants, &outcome).await }).await,
        };
        report.runs += 1;
        let unfinished = match verdict {
            Verdict::Failed(message) => {
                let (status, timeline) = (outcome.status(), test.rig.timeline(&reports));
                report.findings.push(Finding { case: case.clone(), status, message, timeline });
                return (test, false);
            }
            Verdict::Open(reason) => Some(reason),
            Verdict::Passed => {
                let stopped = reports.iter().find_map(|report| report.stopped.as_ref());
                stopped.map(|why| format!("a person is needed at {why}"))
            }
        };
        if let Some(reason) = unfinished {
            report.unfinished.entry(reason).or_default().push(case.to_string());
        }
        (test, true)
    }
}

impl<P, S: Saga> fmt::Debug for Sweep<P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sweep").field("saga", &S::NAME).finish_non_exhaustive()
    }
}
