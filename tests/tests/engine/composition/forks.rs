//! A basket whose lines fail alone, and whose carriers race.

use saga_core::operate::{Filter, HoldExit, Summary};
use saga_tests::market::{Basket, Line, Market, Part, Trouble, Trouble::*};

use crate::support::*;

on_every_store!(dead_seller_costs_only_its_line_and_is_undone_once_a_person_comes);
on_every_store!(finished_branch_of_a_dropped_one_still_needs_its_code);
on_stores!([memory, sqlite]: tree_is_kept_from_a_purge_until_its_loser_is_undone);
on_stores!([memory]:
    deadline_of_a_branch_drops_a_seller_who_never_answers,
    undo_that_needs_a_person_holds_up_no_earlier_undo_and_no_lock,
    cancel_does_not_wait_for_a_branch_that_is_still_running,
    two_winners_at_once_leave_one_effect,
    loser_that_finishes_late_is_undone_after_the_root_has_ended,
    race_that_nobody_wins_fails_its_saga,
    resolved_line_keeps_its_basket_from_reading_compensated,
    listener_of_a_loser_hears_how_it_really_ended,
    wait_past_waits_for_a_lost_race_and_not_for_a_loser,
    reconciliation_waits_for_a_dropped_branch,
    wait_past_goes_on_past_a_dropped_branch,
);

struct Stall {
    engine: Engine,
    market: Market,
    db: TestDb,
}

impl Stall {
    async fn open(db: TestDb) -> Self {
        Self::with(db, |engine| engine).await
    }

    async fn with(db: TestDb, setup: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        let market = Market::default();
        let retry = RetryPolicy::attempts(3).first_delay(Duration::from_millis(10));
        let engine = db.engine().await.lease(15 * SECOND).retry(retry).saga(market.saga());
        Self { engine: setup(engine).build().await.unwrap(), market, db }
    }

    async fn start(&self, lines: usize, troubles: &[(&str, Trouble)]) -> Run<Basket> {
        let basket = Part::basket(lines, 2, troubles);
        self.engine.start(KEY, basket.with_wallet("wallet")).await.unwrap()
    }

    async fn needs_person(&self) -> Summary {
        let (inspector, stopped) =
            (self.engine.inspector(), Filter::default().status(Status::FailedManual));
        eventually("a stop", async || !inspector.list(&stopped).await.unwrap().is_empty()).await;
        inspector.list(&stopped).await.unwrap().remove(0)
    }

    async fn repair(&self) {
        let stopped = self.needs_person().await;
        self.market.repair();
        self.engine.operator("ops").retry(&stopped.id, "the seller is back").await.unwrap();
    }

    fn stands(&self, effect: &str) -> bool {
        self.market.standing(KEY).contains(effect)
    }

    /// Waits until the whole tree is at rest, and judges it by the ledger.
    async fn balances(&self, run: &Run<Basket>) -> Outcome<Basket> {
        let inspector = self.engine.inspector();
        let is_at_rest =
            async || inspector.unfinished().await.unwrap().iter().all(|it| it.total == 0);
        let done = run.wait().await.unwrap();
        eventually("the ledger to balance", async || self.market.judge(&done).is_ok()).await;
        eventually("every branch to end", is_at_rest).await;
        assert_eq!(self.market.judge(&done), Ok(()));
        done
    }
}

async fn dead_seller_costs_only_its_line_and_is_undone_once_a_person_comes(db: TestDb) {
    let stall = Stall::open(db).await;

    let run = stall.start(3, &[("line-0/reserve", Broken), ("line-2/label-0/book", Refused)]).await;

    let done = run.wait().await.unwrap();
    assert_eq!(done.status(), Status::Succeeded);
    let dropped = ["reserve (fatal): REFUSED", "pack (branch): branch 0 failed at book: REFUSED"];
    assert_eq!(done.state().dropped, dropped);
    assert!(
        stall.stands("line-0/reserve") && stall.stands("line-1/reserve") && stall.stands("pay")
    );
    assert_eq!(stall.engine.inspector().report(run.id()).await.unwrap().forks[0].dropped, [0, 2]);
    stall.repair().await;
    stall.balances(&run).await;
    assert!(!stall.stands("line-0/reserve"));
}

async fn tree_is_kept_from_a_purge_until_its_loser_is_undone(db: TestDb) {
    let stall = Stall::open(db).await;
    let run = stall.start(1, &[("line-0/quote-1/book", Broken)]).await;
    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    stall.needs_person().await;
    let purge = async || stall.engine.operator("ops").purge(Duration::ZERO).await.unwrap();
    sleep(SECOND / 10).await;

    assert_eq!(purge().await, 0);

    stall.repair().await;
    eventually("the purge", async || purge().await == 1).await;
    assert!(!stall.stands("line-0/quote-1/book"));
}

async fn deadline_of_a_branch_drops_a_seller_who_never_answers(db: TestDb) {
    let (stall, began) = (Stall::open(db).await, Instant::now());

    let run = stall.start(2, &[("line-1/reserve", Silent)]).await;

    let done = stall.balances(&run).await;
    assert_eq!(done.state().dropped, ["reserve (deadline): the saga's deadline passed"]);
    assert!((MINUTE..MINUTE + 5 * SECOND).contains(&began.elapsed()));
    assert!(stall.stands("line-0/reserve") && !stall.stands("line-1/reserve"));
}

async fn undo_that_needs_a_person_holds_up_no_earlier_undo_and_no_lock(db: TestDb) {
    // A line that has failed, and a loser inside a line that was kept.
    for broken in ["line-1/reserve", "line-1/quote-1/book"] {
        let stall = Stall::open(TestDb::create(db.backend).await.unwrap()).await;

        let run = stall.start(2, &[(broken, Broken), ("pay", Refused)]).await;

        sleep(10 * SECOND).await;
        assert_eq!(Vec::from_iter(stall.market.standing(KEY)), [broken]);
        let waiting = run.snapshot().await.unwrap();
        assert_eq!(
            (waiting.status(), waiting.waiting()),
            (Status::Compensating, Some(Waiting::Branches))
        );
        let same_wallet = Part::basket(0, 0, &[]).with_wallet("wallet");
        let next = stall.engine.start::<Basket>("order-2", same_wallet).await.unwrap();
        assert_eq!(next.wait().await.unwrap().status(), Status::Succeeded);
        stall.repair().await;
        assert_eq!(stall.balances(&run).await.status(), Status::Compensated);
    }
}

async fn cancel_does_not_wait_for_a_branch_that_is_still_running(db: TestDb) {
    let stall = Stall::open(db).await;
    let run = stall.start(2, &[("line-1/reserve", Slow(20_000))]).await;
    sleep(5 * SECOND).await;

    stall.engine.cancel(run.id(), "the buyer left").await.unwrap();

    sleep(5 * SECOND).await;
    assert!(stall.market.standing(KEY).is_empty());
    assert_eq!(run.snapshot().await.unwrap().status(), Status::Compensating);
    assert_eq!(stall.balances(&run).await.status(), Status::Compensated);
}

async fn two_winners_at_once_leave_one_effect(db: TestDb) {
    let stall = Stall::open(db).await;

    let run = stall.start(1, &[]).await;

    stall.balances(&run).await;
    let line = run.branches::<Line>().await.unwrap().remove(0);
    let mut histories = Vec::new();
    for quote in line.branches::<saga_tests::market::Quote>().await.unwrap() {
        let entries = quote.snapshot().await.unwrap().history().entries.clone();
        histories.push(Vec::from_iter(entries.iter().map(|entry| entry.status)));
    }
    assert!(
        histories.iter().all(|statuses| statuses.contains(&Status::Succeeded)),
        "{histories:?}"
    );
    assert_ne!(stall.stands("line-0/quote-0/book"), stall.stands("line-0/quote-1/book"));
}

async fn loser_that_finishes_late_is_undone_after_the_root_has_ended(db: TestDb) {
    let (stall, began) = (Stall::open(db).await, Instant::now());

    let run = stall.start(1, &[("line-0/quote-0/book", Slow(20_000))]).await;

    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    assert!(began.elapsed() < 5 * SECOND);
    stall.balances(&run).await;
    assert!(began.elapsed() >= 20 * SECOND);
    assert!(stall.stands("line-0/quote-1/book") && !stall.stands("line-0/quote-0/book"));
}

async fn race_that_nobody_wins_fails_its_saga(db: TestDb) {
    let stall = Stall::open(db).await;
    let refusals = [("line-0/quote-0/book", Refused), ("line-0/quote-1/book", Refused)];

    let lost = stall.balances(&stall.start(1, &refusals).await).await;
    let empty = stall.engine.start::<Basket>("empty", Part::basket(1, 0, &[])).await.unwrap();

    assert!(lost.state().dropped[0].starts_with("tender (branch): every branch failed"));
    let dropped = ["tender (branch): there was no branch to win"];
    assert_eq!(stall.balances(&empty).await.state().dropped, dropped);
}

async fn resolved_line_keeps_its_basket_from_reading_compensated(db: TestDb) {
    let stall = Stall::open(db).await;
    let run = stall.start(1, &[("line-0/reserve", Broken), ("pay", Refused)]).await;
    let (line, operator) = (stall.needs_person().await.id, stall.engine.operator("ops"));
    sleep(SECOND).await;

    let token = operator.hold(&line, "the seller is gone").await.unwrap();
    operator.end_hold(&line, &token, HoldExit::Resolve, "written off").await.unwrap();

    assert_eq!(run.wait().await.unwrap().status(), Status::Resolved);
    assert_eq!(Vec::from_iter(stall.market.standing(KEY)), ["line-0/reserve"]);
}

#[derive(Clone, Default)]
struct Endings(std::sync::Arc<parking_lot::Mutex<Vec<Status>>>);

impl Listener<Part> for Endings {
    async fn on_finished(&self, notice: &Notice<Part>) -> ListenerResult {
        self.0.lock().push(notice.status());
        Ok(())
    }
}

async fn listener_of_a_loser_hears_how_it_really_ended(db: TestDb) {
    let endings = Endings::default();
    let listen =
        |engine: EngineBuilder| engine.listener::<saga_tests::market::Quote>(endings.clone());
    let stall = Stall::with(db, listen).await;

    let run = stall.start(1, &[("line-0/quote-0/book", Slow(20_000))]).await;

    sleep(10 * SECOND).await;
    assert_eq!(*endings.0.lock(), [Status::Succeeded]);
    stall.balances(&run).await;
    assert_eq!(*endings.0.lock(), [Status::Succeeded, Status::Compensated]);
}

async fn wait_past_goes_on_past_a_dropped_branch(db: TestDb) {
    let stall = Stall::open(db).await;
    let run = stall.start(2, &[("line-0/reserve", Refused), ("pay", Silent)]).await;

    let past = run.wait_past::<saga_tests::market::Pack>().await.unwrap();

    assert_eq!(past.status(), Status::Running);
    assert!(stall.stands("line-1/pack"));
}

async fn finished_branch_of_a_dropped_one_still_needs_its_code(db: TestDb) {
    let stall = Stall::open(db).await;
    let run = stall.start(1, &[("line-0/pack", Broken)]).await;
    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    stall.needs_person().await;

    let counts = stall.engine.inspector().unfinished().await.unwrap();
    let new_build = stall.db.engine().await.saga(stall.market.saga());

    assert_eq!(counts.iter().find(|count| count.saga == "quote").unwrap().total, 2);
    assert_eq!(new_build.preflight().await.unwrap().checked, 4);
}

async fn wait_past_waits_for_a_lost_race_and_not_for_a_loser(db: TestDb) {
    let stall = Stall::open(db).await;
    let race = async |key: &str, troubles: &[(&str, Trouble)]| {
        let basket = stall.engine.start::<Basket>(key, Part::basket(1, 2, troubles)).await.unwrap();
        sleep(SECOND).await;
        let line = basket.branches::<Line>().await.unwrap().remove(0);
        line.wait_past::<saga_tests::market::Offer>().await.unwrap().status()
    };
    let (first, second) = ("line-0/quote-0/book", "line-0/quote-1/book");

    let lost = race("lost", &[(first, Refused), (second, Silent)]).await;
    let won = race("won", &[(first, Silent), (second, Slow(5_000)), ("line-0/pack", Silent)]).await;

    assert!(matches!(lost, Status::Compensating | Status::Compensated), "{lost}");
    assert_eq!(won, Status::Running);
}

async fn reconciliation_waits_for_a_dropped_branch(db: TestDb) {
    let stall = Stall::open(db).await;
    let run = stall.start(1, &[("line-0/quote-0/book", Slow(20_000))]).await;
    run.wait().await.unwrap();
    let reconcile = async || {
        let check = async |basket: &Outcome<Basket>| Ok(stall.market.judge(basket).err());
        let found = stall.engine.reconcile::<Basket>(&Filter::default(), check).await.unwrap();
        (found.matched, found.mismatched)
    };

    assert_eq!(reconcile().await, (0, 0));

    stall.balances(&run).await;
    assert_eq!(reconcile().await, (1, 0));
}
