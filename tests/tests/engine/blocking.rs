//! Executors on the blocking pool.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;

use crate::support::*;

on_stores!([sqlite]:
    every_kind_has_a_blocking_form,
    timed_out_thread_returns_before_its_retry_or_undo_starts,
    panic_on_a_thread_turns_the_saga_back,
);

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<&'static str>>>);

impl Log {
    /// Blocking on a future panics on one of the runtime's own threads.
    fn note(&self, what: &'static str) {
        tokio::runtime::Handle::current().block_on(async { self.0.lock().push(what) });
    }

    fn take(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.0.lock())
    }
}

#[derive(Serialize, Deserialize, SagaState)]
struct Job {
    jams: bool,
}

#[saga(name = "print", version = 1)]
struct Print {
    #[start]
    measure: Measure,
    feed: Feed,
    warn: Warn,
    clean: Clean,
    press: Press,
    stack: Stack,
}

fn print(log: &Log) -> Print {
    let log = || log.clone();
    let (measure, feed, warn) = (Measure(log()), Feed(log()), Warn(log()));
    Print { measure, feed, warn, clean: Clean(log()), press: Press(log()), stack: Stack(log()) }
}

#[saga_executor(query, blocking, state = Job, next(Feed))]
struct Measure(Log);

impl BlockingQuery for Measure {
    fn process(&self, _: &mut Job, step: Step<Self>) -> StepResult<Self> {
        self.0.note("measure");
        Ok(step.next::<Feed>("MEASURED"))
    }
}

#[saga_executor(command, blocking, state = Job, next(Press), in_doubt = confirm)]
#[revert_before(start_from = Warn)]
#[revert_after(start_from = Clean)]
struct Feed(Log);

impl BlockingCommand for Feed {
    fn process(&self, job: &mut Job, step: Step<Self>) -> StepResult<Self> {
        self.0.note("feed");
        assert!(!job.jams, "the paper jammed");
        Ok(step.next::<Press>("FED"))
    }

    fn revert(&self, _: &Job, step: Revert<Self>) -> RevertResult<Self> {
        self.0.note("undo feed");
        Ok(step.done("EJECTED"))
    }
}

impl BlockingConfirm for Feed {
    fn confirm(&self, _: &mut Job, step: Check<Self>) -> ConfirmResult<Self> {
        self.0.note("confirm feed");
        Ok(step.applied("FED"))
    }
}

#[saga_executor(revert_before, blocking, of = Feed)]
struct Warn(Log);

impl BlockingRevertBefore for Warn {
    fn run(&self, _: &Job, step: SubStep<Self>) -> RevertResult<Self> {
        self.0.note("warn");
        Ok(step.complete("WARNED"))
    }
}

#[saga_executor(revert_after, blocking, of = Feed)]
struct Clean(Log);

impl BlockingRevertAfter for Clean {
    fn run(&self, _: &Job, step: SubStep<Self>) -> RevertResult<Self> {
        self.0.note("clean");
        Ok(step.complete("CLEANED"))
    }
}

#[saga_executor(pivot, blocking, state = Job, next(Stack))]
struct Press(Log);

impl BlockingPivot for Press {
    fn process(&self, _: &mut Job, step: Step<Self>) -> StepResult<Self> {
        self.0.note("press");
        Ok(step.next::<Stack>("PRESSED"))
    }
}

#[saga_executor(retriable, blocking, state = Job)]
struct Stack(Log);

impl BlockingRetriable for Stack {
    fn process(&self, _: &mut Job, step: Step<Self>) -> StepResult<Self> {
        self.0.note("stack");
        Ok(step.complete("STACKED"))
    }
}

async fn run_print(db: &TestDb, jams: bool) -> (Outcome<Print>, Vec<&'static str>) {
    let log = Log::default();
    let engine = db.engine().await.lease(MINUTE).saga(print(&log)).build().await.unwrap();
    let run = engine.start::<Print>(KEY, Job { jams }).await.unwrap();
    (run.wait().await.unwrap(), log.take())
}

async fn every_kind_has_a_blocking_form(db: TestDb) {
    let (done, calls) = run_print(&db, false).await;

    assert_eq!(done.status(), Status::Succeeded);
    assert_eq!(calls, ["measure", "feed", "press", "stack"]);
}

async fn panic_on_a_thread_turns_the_saga_back(db: TestDb) {
    let (done, calls) = run_print(&db, true).await;

    let failure = done.failure().unwrap();
    assert_eq!((failure.cause(), failure.message()), (Cause::Panicked, "the paper jammed"));
    assert_eq!(calls, ["measure", "feed", "confirm feed", "warn", "undo feed", "clean"]);
}

#[saga(name = "dawdle", version = 1)]
struct Dawdling {
    #[start]
    dawdle: Dawdle,
}

#[saga_executor(command, blocking, state = Job, in_doubt = revert, timeout = "20ms")]
struct Dawdle(Log, Mutex<mpsc::Receiver<()>>);

impl BlockingCommand for Dawdle {
    fn process(&self, _: &mut Job, step: Step<Self>) -> StepResult<Self> {
        self.0.note("enter");
        self.1.lock().recv().unwrap();
        self.0.note("leave");
        Ok(step.complete("TOO_LATE"))
    }

    fn revert(&self, _: &Job, step: Revert<Self>) -> RevertResult<Self> {
        self.0.note("undo");
        Ok(step.done("UNDONE"))
    }
}

async fn timed_out_thread_returns_before_its_retry_or_undo_starts(db: TestDb) {
    let (log, (release, released)) = (Log::default(), mpsc::channel());
    let saga = Dawdling { dawdle: Dawdle(log.clone(), released.into()) };
    let twice = RetryPolicy::attempts(2).first_delay(Duration::from_millis(1));
    let engine = db.engine().await.lease(MINUTE).retry(twice).saga(saga).build().await.unwrap();
    let run = engine.start::<Dawdling>(KEY, Job { jams: false }).await.unwrap();

    for attempt in 1..=2 {
        let timed_out = async || failures(run.snapshot().await.unwrap().history()).len() == attempt;
        eventually("a time-out", timed_out).await;
        // Room for a retry or an undo that would not wait.
        sleep(SECOND / 5).await;
        release.send(()).unwrap();
    }

    assert_eq!(run.wait().await.unwrap().failure().unwrap().cause(), Cause::TimedOut);
    assert_eq!(log.take()[..5], ["enter", "leave", "enter", "leave", "undo"]);
}
