//! Steps whose failure is recorded and ignored.

use std::assert_matches;

use saga_core::operate::HoldExit;

use crate::support::*;

on_stores!([memory, sqlite]: failure_is_recorded_and_the_saga_goes_on);
on_stores!([memory]:
    step_is_not_undone_and_does_not_outrun_a_cancel,
    step_that_asks_for_a_person_can_be_marked_as_not_applied,
    deadline_only_alerts_in_a_branch_past_the_pivot,
    saga_past_its_pivot_cannot_move_to_a_version_that_has_it_ahead,
);

/// What the mailer does.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, SagaState)]
enum Mail {
    Sent,
    Refused,
    Down,
    Lost,
    Panics,
    NeedsPerson,
    SlowAndRefused,
    Waits,
}

#[saga_executor(best_effort, state = Mail, next(_), resume = (), retry = RetryPolicy::attempts(2).first_delay(SECOND / 100))]
struct Tell;

impl BestEffort for Tell {
    async fn process(&self, mail: &mut Mail, step: Step<Self>) -> StepResult<Self> {
        match std::mem::replace(mail, Mail::Sent) {
            Mail::Sent => Ok(step.proceed("TOLD")),
            Mail::Refused => Err(StepError::fatal("BOUNCED")),
            Mail::Down => Err(StepError::retryable("DOWN")),
            Mail::Lost => Err(StepError::unknown("NO_REPLY")),
            Mail::Panics => panic!("no template"),
            Mail::NeedsPerson => Err(StepError::manual("who is this?")),
            Mail::SlowAndRefused => {
                sleep(10 * SECOND).await;
                Err(StepError::fatal("BOUNCED"))
            }
            Mail::Waits => Ok(step.pause("QUEUED", 2 * MINUTE)),
        }
    }
}

#[saga_executor(pivot, state = Mail, next(_))]
struct Pay;

impl Pivot for Pay {
    async fn process(&self, _: &mut Mail, step: Step<Self>) -> StepResult<Self> {
        Ok(step.proceed("PAID"))
    }
}

#[saga(name = "mailed", version = 1)]
struct Mailed(#[start] Tell, Pay, #[step(name = "thank")] Tell);

async fn engine(db: &TestDb) -> Engine {
    db.engine().await.lease(PATIENCE).saga(Mailed(Tell, Pay, Tell)).build().await.unwrap()
}

async fn failure_is_recorded_and_the_saga_goes_on(db: TestDb) {
    let engine = engine(&db).await;

    for (mail, attempts) in
        [(Mail::Refused, 1), (Mail::Down, 2), (Mail::Lost, 2), (Mail::Panics, 1)]
    {
        let run = engine.start::<Mailed>(format!("{mail:?}"), mail).await.unwrap();

        let done = run.wait().await.unwrap();
        assert_eq!((done.status(), done.failure(), *done.state()), (Status::Succeeded, None, mail));
        assert_eq!(done.events(), ["PAID"]);
        assert_eq!(failures(done.history()).len(), 2 * attempts);
        assert_eq!(done.history().step_status("thank"), StepStatus::FailedFinal);
    }
}

async fn step_is_not_undone_and_does_not_outrun_a_cancel(db: TestDb) {
    let engine = engine(&db).await;
    let run = engine.start::<Mailed>(KEY, Mail::SlowAndRefused).await.unwrap();
    sleep(SECOND).await;

    engine.cancel(run.id(), "the buyer left").await.unwrap();

    let done = run.wait().await.unwrap();
    assert_eq!((done.status(), done.events()), (Status::Compensated, vec![]));
}

async fn step_that_asks_for_a_person_can_be_marked_as_not_applied(db: TestDb) {
    let engine = engine(&db).await;
    let run = engine.start::<Mailed>(KEY, Mail::NeedsPerson).await.unwrap();
    let operator = engine.operator("ops");

    for step in ["tell", "thank"] {
        assert_eq!(run.wait().await.unwrap().failure().unwrap().step(), step);
        let token = operator.hold(run.id(), "a look").await.unwrap();
        operator.end_hold(run.id(), &token, HoldExit::MarkNotApplied, "no address").await.unwrap();
    }

    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
}

#[saga(name = "letter", version = 1, deadline = "1m")]
struct Letter(#[start] Tell);

#[saga_executor(pivot, state = Mail, fork_each(Letter), join = End)]
struct Close;

impl Pivot for Close {
    async fn process(&self, mail: &mut Mail, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork_each(vec![*mail], "CLOSED"))
    }
}

#[saga(name = "closing", version = 1)]
struct Closing(#[start] Close, Letter);

async fn deadline_only_alerts_in_a_branch_past_the_pivot(db: TestDb) {
    let engine = db.engine().await.saga(Closing(Close, Letter(Tell))).build().await.unwrap();

    let run = engine.start::<Closing>(KEY, Mail::Waits).await.unwrap();

    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
}

#[saga(name = "reordered", version = 1)]
struct PayFirst(#[start] Pay, Tell);

#[saga(name = "reordered", version = 2)]
struct TellFirst(#[start] Tell, Pay);

async fn saga_past_its_pivot_cannot_move_to_a_version_that_has_it_ahead(db: TestDb) {
    let engine = db.engine().await.saga(PayFirst(Pay, Tell)).saga(TellFirst(Tell, Pay));
    let engine = engine.start_on::<PayFirst>().build().await.unwrap();
    let run = engine.start::<PayFirst>(KEY, Mail::Waits).await.unwrap();
    run.wait_idle().await.unwrap();

    let moved = engine.migrate::<PayFirst, TellFirst>(run.id(), |mail| mail).await;

    assert_matches!(moved, Err(Error::Refused(Refusal::Incompatible(why))) if why.contains("past its pivot"));
}
