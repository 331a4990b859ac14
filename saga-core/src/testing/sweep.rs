//! [`Sweep`], which searches breadth first through the faults that can hit a saga, with one run for
//! each case.

use std::{
    collections::{HashSet, VecDeque},
    fmt,
    path::PathBuf,
    rc::Rc,
};

use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use super::{
    coverage,
    evaluate::{self, CaseResult},
    fault::Fault,
    harness::SendSignal,
    injector::{Call, NUMBER_MARK, Target},
    pause::{Method, Pause},
    report::{CASE_VARIABLE, Case, Finding, SweepReport},
    saga_test::{SagaTest, expect},
    snapshot::Snapshots,
};
use crate::{
    EngineBuilder, Error, Outcome,
    definition::{
        executor::Executor,
        markers::{Resumes, RevertResumes},
        saga::{Blueprint, Saga},
        signal::Accepts,
        state,
    },
    machine::instance::Task,
    model::field_spec::ExecutorId,
};

/// A loop or a `fork_each` may call one method many times. Only this many of those calls get faults.
pub(super) const MAX_ROUNDS: u32 = 3;

type Preparation<P, S> = Box<dyn Fn(&Rc<P>, &mut SagaTest<S>)>;

/// Runs a saga once for each [`Fault`] at each of its calls, and checks an invariant after each.
///
/// It begins with no fault. Every call that a run reaches for the first time, such as a `revert`
/// behind a fatal error, then gets each fault in turn, on top of those that led to it.
#[must_use = "a sweep runs when `check` is awaited"]
pub struct Sweep<P, S: Saga> {
    participants: Box<dyn Fn() -> LocalBoxFuture<'static, P>>,
    saga: Rc<dyn Fn(&P) -> S>,
    pub(super) inputs: Vec<S::State>,
    preparations: Vec<Preparation<P, S>>,
    skipped: Vec<(Fault, ExecutorId)>,
    only: Option<String>,
    snapshot: Option<PathBuf>,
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
            snapshot: None,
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

    /// Acts as the participant that `E` waits for: it acts, and returns its callback's payload.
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

    /// Sends what `make` returns at every call, as a fault of its own. Give each declared signal.
    pub fn signal<T: 'static>(self, make: impl Fn() -> T + 'static) -> Self
    where
        S: Accepts<T>,
    {
        self.prepare(make, |test, _, make| {
            let send: SendSignal = Rc::new(move |engine, id, delivery| {
                let signal = make();
                Box::pin(async move {
                    let run = engine.find_by_id::<S>(&id).await?.ok_or(Error::NotFound(id))?;
                    run.signal(signal).delivery_id(delivery).store().await.map(drop)
                })
            });
            test.harness.signals.push((S::SIGNAL, send));
        })
    }

    fn prepare<T: 'static>(mut self, with: T, step: fn(&mut SagaTest<S>, Rc<P>, Rc<T>)) -> Self {
        let with = Rc::new(with);
        self.preparations.push(Box::new(move |participants, test| {
            step(test, participants.clone(), with.clone())
        }));
        self
    }

    /// As [`SagaTest::virtual_time`], in each run.
    pub fn virtual_time<E: Executor>(self) -> Self {
        self.prepare((), |test, _, _| _ = test.virtual_time::<E>())
    }

    /// Leaves out a fault that cannot happen at `E`, in any of its methods.
    pub fn skip<E: Executor>(mut self, fault: Fault) -> Self {
        self.skipped.push((fault, E::SPEC.executor));
        self
    }

    /// Also checks that sagas which earlier code stored can go on, from the files in `folder`.
    ///
    /// Whenever the graph or the shape of the stored data is new, a sweep that passes adds a file with
    /// sample runs. Commit it. From then on each sample is stopped after every step, finished by
    /// today's code, and judged by the invariant. The participants must give the same answers to the
    /// same calls.
    pub fn snapshot(mut self, folder: impl Into<PathBuf>) -> Self {
        self.snapshot = Some(folder.into());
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
    /// With the report, if any run went wrong or a change breaks a snapshot.
    #[track_caller]
    pub fn check(
        self,
        invariant: impl AsyncFn(&P, &Outcome<S>),
    ) -> impl Future<Output = SweepReport> {
        let caller = std::panic::Location::caller();
        async move {
            let report = self.run(invariant).await;
            assert!(report.is_clean(), "{caller}: {report}");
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
        let mut pending = self.first_cases();
        let mut seen = HashSet::new();
        let mut reached = HashSet::new();
        let mut samples = Vec::new();
        while let Some(case) = pending.pop_front() {
            let (participants, mut test) = self.new_test(case.input).await;
            let passed =
                self.run_case(&case, &participants, &mut test, &invariant, &mut report).await;
            let mut log = test.harness.injector.log.lock();
            if case.faults.is_empty() || !log.reached.is_subset(&reached) {
                samples.push(case.clone());
            }
            reached.extend(log.reached.drain());
            reached.extend(test.harness.signals.iter().map(|(name, _)| format!("signal {name}")));
            if self.only.is_some() {
                let sites: Vec<_> = log.calls.iter().map(Call::site).collect();
                let saga = S::NAME;
                let sites = sites.join(", ");
                assert!(log.planned.is_empty(), "`{saga}` has no case `{case}`: it called {sites}");
                return report;
            }
            // More faults on top of a failed run would only repeat its failure.
            if !passed {
                continue;
            }
            for call in &log.calls {
                let identity = (case.input, call.site(), call.timed_out, call.in_doubt);
                if call.round > MAX_ROUNDS || !seen.insert(identity) {
                    continue;
                }
                let is_answered = |to: Method| test.harness.answers.iter().any(|(of, _)| *of == to);
                let faults = self.faults_at(call, call.receiver.is_some_and(is_answered));
                for fault in faults {
                    let numbers = match fault {
                        Fault::Signal => test.harness.signals.len(),
                        _ if fault.hits_request() => call.requests.min(MAX_ROUNDS as usize),
                        _ => {
                            pending.push_back(case.and(fault, call.site()));
                            continue;
                        }
                    };
                    let sites =
                        (1..=numbers).map(|number| format!("{}{NUMBER_MARK}{number}", call.site()));
                    pending.extend(sites.map(|site| case.and(fault, site)));
                }
            }
        }
        let mut blueprint = Blueprint::of((self.saga)(&(self.participants)().await));
        coverage::reachable(&mut blueprint, true, &mut report.unreached);
        report
            .unreached
            .extend(S::signals().iter().map(|signal| format!("signal {}", signal.name)));
        report.unreached.retain(|name| !reached.contains(name));
        if let Some(folder) = &self.snapshot {
            let snapshots = Snapshots { sweep: &self, invariant: &invariant };
            snapshots.check(folder, &samples, &mut report).await;
        }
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

    pub(super) fn faults_at(&self, call: &Call, is_answered: bool) -> impl Iterator<Item = Fault> {
        let step_method = &call.step_method;
        let applies = move |fault: &Fault| match fault {
            // After a pause the request has been sent, so only the participant can refuse it.
            Fault::Fatal | Fault::LateCall => !call.woken,
            // Where a step can fail for good, `LostReply` already tests its retry.
            Fault::Unavailable => !Fault::Fatal.fits(step_method.kind, step_method.task),
            Fault::Cancel => step_method.task != Task::Confirm,
            _ => !fault.needs_pause() || is_answered,
        };
        let wanted = move |fault: &Fault| {
            fault.fits(step_method.kind, step_method.task)
                && !self.skipped.contains(&(*fault, step_method.method().0))
        };
        Fault::ALL.iter().copied().filter(wanted).filter(applies)
    }

    pub(super) async fn new_test(&self, input: usize) -> (Rc<P>, SagaTest<S>) {
        let participants = Rc::new((self.participants)().await);
        let saga = self.saga.clone();
        let for_saga = participants.clone();
        let copy = state::store(&self.inputs[input], 0).map_err(Error::BadState);
        let mut test = SagaTest::new(move || saga(&for_saga), expect(copy).1);
        self.preparations.iter().for_each(|prepare| prepare(&participants, &mut test));
        (participants, test)
    }

    /// Returns whether nothing was wrong.
    pub(super) async fn run_case(
        &self,
        case: &Case,
        participants: &P,
        test: &mut SagaTest<S>,
        invariant: &impl AsyncFn(&P, &Outcome<S>),
        report: &mut SweepReport,
    ) -> bool {
        let plan = case.faults.iter().map(|(fault, site)| (Target::Site(site.clone()), *fault));
        test.harness.injector.log.lock().planned.extend(plan);

        let outcome = test.finish().await;
        let reports = expect(test.harness.reports().await);
        let result = match evaluate::before_invariant(&test.harness, &reports) {
            Some(result) => result,
            None => evaluate::by_invariant(async { invariant(participants, &outcome).await }).await,
        };
        report.runs += 1;
        let unfinished = match result {
            CaseResult::Failed(message) => {
                let status = outcome.status();
                let timeline = test.harness.timeline(&reports);
                report.findings.push(Finding { case: case.clone(), status, message, timeline });
                return false;
            }
            CaseResult::Unfinished(reason) => Some(reason),
            CaseResult::Passed => {
                let stopped = reports.iter().find_map(|report| report.stopped.as_ref());
                stopped.map(|why| format!("a person is needed at {why}"))
            }
        };
        if let Some(reason) = unfinished {
            report.unfinished.entry(reason).or_default().push(case.to_string());
        }
        true
    }
}

impl<P, S: Saga> fmt::Debug for Sweep<P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sweep").field("saga", &S::NAME).finish_non_exhaustive()
    }
}
