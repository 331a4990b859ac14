//! The sweep and the handles, on branches that fail alone or race.

use saga_core::{
    Status,
    prelude::*,
    testing::{Handles, Sweep},
};
use saga_tests::market::{Hold, Market, Part, Total, Trouble};

#[tokio::test]
async fn every_effect_is_kept_or_undone_once_whatever_happens_in_any_kind_of_fork() {
    let snapshots = tempfile::tempdir().unwrap();
    let winners_at_once = Part::basket(1, 2, &[]);
    let late_loser = Part::basket(1, 2, &[("line-0/quote-0/book", Trouble::Slow(5_000))]);

    let report = Sweep::new(async || Market::default(), Market::saga, winners_at_once)
        .input(late_loser)
        .virtual_time::<saga_tests::market::Offer>()
        .snapshot(snapshots.path())
        .check(async |market, basket| market.judge(basket).unwrap())
        .await;

    assert!(report.unreached.is_empty() && report.unfinished.is_empty(), "{report}");
}

#[tokio::test]
async fn branch_whose_undo_needs_a_person_leaves_only_its_own_effect() {
    let basket = Part::basket(2, 1, &[("line-0/reserve", Trouble::Broken)]);

    let report = Sweep::new(async || Market::default(), Market::saga, basket)
        .check(async |market, basket| {
            let mut standing = market.standing(basket.business_key());
            standing.remove("line-0/reserve");
            let is_kept = basket.status() == Status::Succeeded;
            let kept = basket.state().effects.iter().filter(|_| is_kept);
            assert!(standing.iter().eq(kept), "{standing:?}");
        })
        .await;

    assert!(report.unfinished.keys().all(|why| why.contains("the seller is down")), "{report}");
    assert!(!report.unfinished.is_empty());
}

#[tokio::test]
async fn join_can_be_called_alone_with_a_failed_branch() {
    let lines = vec![Ok(Part::default()), Err(StepError::fatal("CLOSED").into_failure())];
    let mut basket = Part::default();

    let handle = Handles::new().joining::<Hold>(lines).step::<Total>();
    let way_out = Total.process(&mut basket, handle).await.unwrap();

    assert!(way_out.proceeds() && !way_out.completes());
    assert_eq!(basket.dropped, [" (fatal): CLOSED"]);
}

#[derive(Default, serde::Serialize, serde::Deserialize, SagaState)]
struct Request;

#[saga(name = "ask", version = 1)]
struct Asking(#[start] Ask);

#[saga_executor(command, state = Request, in_doubt = revert)]
struct Ask;

impl Command for Ask {
    async fn process(&self, _: &mut Request, _: Step<Self>) -> StepResult<Self> {
        std::future::pending().await
    }

    async fn revert(&self, _: &Request, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("WITHDRAWN"))
    }
}

#[tokio::test]
async fn late_call_to_a_participant_that_never_answers_ends() {
    let sweep = Sweep::new(async || (), |()| Asking(Ask), Request).virtual_time::<Ask>();

    let check =
        async |(): &(), done: &saga_core::Outcome<Asking>| assert_eq!(done.events(), ["WITHDRAWN"]);

    assert_eq!(sweep.only("late-call@ask").check(check).await.runs, 1);
}
