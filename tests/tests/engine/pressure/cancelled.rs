//! A long step learns that its saga is to turn back.

use super::*;

on_every_store!(cancel_from_any_node_ends_a_long_step);
on_stores!([memory]: deadline_and_a_failed_sibling_end_a_long_step, cancelled_steps_do_not_open_a_breaker);

#[saga(name = "render", version = 1, deadline = "60s")]
struct Render {
    #[start]
    work: Work,
}

#[saga_executor(query, state = Order, timeout = "1h", service = "farm")]
struct Work;

impl Query for Work {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if order.note == "fails" {
            sleep(SECOND).await;
            return Err(StepError::fatal("BROKEN"));
        }
        step.cancelled().await;
        assert!(step.is_cancelled());
        Err(StepError::retryable("STOPPED"))
    }
}

#[saga(name = "film", version = 1)]
struct Film {
    #[start]
    split: Split,
    render: Render,
    work: Work,
}

#[saga_executor(query, state = Order, fork_each(Render), join = Work)]
struct Split;

impl Query for Split {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let failing = Order { note: "fails".into(), ..Order::default() };
        Ok(step.fork_each(vec![Order::default(), failing], "SPLIT"))
    }
}

async fn rig(db: TestDb) -> Rig {
    let film = || Film { split: Split, render: Render { work: Work }, work: Work };
    Rig::with(db, move |engine, _| engine.saga(film()).service_breaker("farm")).await
}

async fn cancel_from_any_node_ends_a_long_step(db: TestDb) {
    let rig = rig(db).await;
    for (key, canceller) in [("here", rig.engine.clone()), ("there", rig.another_node().await)] {
        let run = rig.engine.start::<Render>(key, Order::default()).await.unwrap();

        canceller.cancel(run.id(), "changed my mind").await.unwrap();

        let ended = run.wait().await.unwrap();
        assert_eq!(ended.failure().unwrap().cause(), Cause::Cancelled);
        assert_eq!(failures(ended.history()), ["STOPPED"]);
    }
}

async fn deadline_and_a_failed_sibling_end_a_long_step(db: TestDb) {
    let rig = rig(db).await;
    let began = Instant::now();

    let film = rig.engine.start::<Film>(KEY, Order::default()).await.unwrap();
    let render = rig.engine.start::<Render>(KEY, Order::default()).await.unwrap();

    assert_eq!(film.wait().await.unwrap().failure().unwrap().cause(), Cause::Branch);
    assert_eq!(began.elapsed().as_secs(), 1);
    assert_eq!(render.wait().await.unwrap().failure().unwrap().cause(), Cause::Deadline);
    assert_eq!(began.elapsed().as_secs(), 60);
}

async fn cancelled_steps_do_not_open_a_breaker(db: TestDb) {
    let rig = rig(db).await;

    all_end(&start_many::<Render>(&rig.engine, "late", 20, &[]).await, Status::Compensated).await;

    sleep(5 * SECOND).await;
    assert!(rig.engine.inspector().services().await.unwrap().iter().all(|it| !it.failing));
}
