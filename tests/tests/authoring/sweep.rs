use std::time::Duration;

use saga_core::{
    Outcome,
    prelude::*,
    testing::{Fault, Finding, Sweep, SweepReport},
};
use serde::{Deserialize, Serialize};

use crate::{
    paying::{BILL, Bill, Gateway, Pay, PayBill, Table},
    shop::{Bug, Charge, Order, PlaceOrder, Reserve, Shop},
};

fn sweep(bug: Option<Bug>) -> Sweep<Shop, PlaceOrder> {
    Sweep::new(async move || Shop { bug, ..Shop::default() }, Shop::saga, Order { cents: 500 })
}

async fn with_bug(bug: Bug) -> SweepReport {
    sweep(Some(bug)).run(Shop::balances).await
}

fn last_faults(report: &SweepReport) -> Vec<(Fault, &str)> {
    report.findings.iter().filter_map(Finding::fault).collect()
}

fn repeats_at(site: &str) -> [(Fault, &str); 3] {
    [Fault::LostReply, Fault::RepeatedCall, Fault::Crash].map(|fault| (fault, site))
}

#[tokio::test]
async fn a_correct_saga_passes_and_hears_what_was_never_reached() {
    let report = sweep(None).check(Shop::balances).await;
    assert_eq!(report.unreached, ["check-user -> review", "review -> reserve"]);
    let by_a_person = ["applied-in-doubt@ship", "unapplied-in-doubt@ship", "late-call@ship"];
    assert_eq!(Vec::from_iter(report.unfinished.values()), [&by_a_person]);
}

#[tokio::test(start_paused = true)]
async fn a_second_input_reaches_the_other_edges() {
    let report = sweep(None).input(Order { cents: 50_000 }).check(Shop::balances).await;
    assert_eq!(report.unreached, [""; 0]);
}

#[tokio::test]
async fn a_charge_that_is_not_idempotent_is_named() {
    let report = with_bug(Bug::ChargesEveryCall).await;
    assert_eq!(last_faults(&report), repeats_at("charge"));
}

#[tokio::test]
async fn a_refund_that_is_not_idempotent_is_named() {
    let report = with_bug(Bug::RefundsEveryCall).await;
    assert_eq!(last_faults(&report), [repeats_at("charge:revert"); 2].concat());
}

#[tokio::test]
async fn a_missing_undo_is_named() {
    let report = with_bug(Bug::KeepsTheStock).await;
    let first = &report.findings[0];
    assert_eq!(first.fault(), Some((Fault::Cancel, "reserve")));
    assert!(first.message().contains("stock taken"), "{report}");
    assert!(last_faults(&report).contains(&(Fault::Fatal, "charge")), "{report}");
}

#[tokio::test]
async fn restoring_stock_that_was_never_taken_is_named() {
    let report = with_bug(Bug::RestoresStockNeverTaken).await;
    let expected = [(Fault::UnappliedInDoubt, "reserve"), (Fault::LateCall, "reserve")];
    assert_eq!(last_faults(&report), expected);
}

#[tokio::test]
async fn a_call_that_is_accepted_after_its_undo_is_named_unless_skipped() {
    let report = with_bug(Bug::AcceptsAnUndoneKey).await;
    assert_eq!(last_faults(&report), [(Fault::LateCall, "reserve"), (Fault::LateCall, "charge")]);
    let lenient = sweep(Some(Bug::AcceptsAnUndoneKey)).skip::<Reserve>(Fault::LateCall);
    lenient.skip::<Charge>(Fault::LateCall).check(Shop::balances).await;
}

#[tokio::test]
async fn a_panic_is_wrong_whatever_the_invariant_says() {
    let report = sweep(Some(Bug::PanicsWhileUndoing)).run(async |_, _| {}).await;
    assert_eq!(report.findings[0].message(), "`reserve` failed (panicked): the shelf is on fire");
}

#[tokio::test]
async fn a_finding_tells_its_story_and_runs_again_alone() {
    let report = with_bug(Bug::RefundsEveryCall).await;
    let (text, case) = (report.to_string(), "cancel@charge,lost-reply@charge:revert");
    println!("{text}");
    for part in [
        "Then at `charge:revert`, the call takes effect, but its reply is lost",
        "cents charged",
        "authoring/shop.rs:",
        "failed (unknown, will retry): no reply   <-- lost-reply",
        "Is the call idempotent?",
        &format!("SAGA_CASE='{case}' cargo test sweep::a_finding_tells"),
    ] {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
    let alone = sweep(Some(Bug::RefundsEveryCall)).only(case).run(Shop::balances).await;
    assert_eq!((alone.runs, alone.findings[0].case()), (1, case.to_owned()));
}

#[tokio::test]
#[should_panic(expected = "went wrong in 3 of")]
async fn check_fails_the_test() {
    sweep(Some(Bug::ChargesEveryCall)).check(Shop::balances).await;
}

#[tokio::test]
#[should_panic(expected = "has no case `crash@chrage`: it called check-user, reserve")]
async fn a_misspelt_case_does_not_pass() {
    sweep(None).only("crash@chrage").check(Shop::balances).await;
}

fn bills(bill: Bill) -> Sweep<Gateway, PayBill> {
    Sweep::new(async || Gateway::default(), Gateway::saga, bill)
}

async fn paid_if_succeeded(gateway: &Gateway, done: &Outcome<PayBill>) {
    assert_eq!(gateway.paid(), usize::from(done.status() == Status::Succeeded));
}

async fn answered(bill: Bill) -> SweepReport {
    let sweep = bills(bill).answer::<Pay>(async |gateway, pause| gateway.settle(pause.key()));
    sweep.run(paid_if_succeeded).await
}

#[tokio::test]
async fn a_time_out_taken_for_a_payment_is_named() {
    assert_eq!(last_faults(&answered(BILL).await), []);
    let report = answered(Bill { trusts_silence: true, ..BILL }).await;
    assert_eq!(last_faults(&report)[0], (Fault::MissingCallback, "pay"));
}

#[tokio::test]
async fn a_pause_with_no_time_out_is_listed_and_needs_an_answer() {
    let patient = Bill { patience: None, ..BILL };
    let report = answered(patient.clone()).await;
    assert!(report.findings.is_empty(), "{report}");
    let stuck = ["missing-callback@pay", "lost-callback@pay", "late-callback@pay"];
    assert_eq!(Vec::from_iter(report.unfinished.values()), [&stuck]);
    let unanswered = bills(patient).run(paid_if_succeeded).await;
    assert!(unanswered.findings[0].message().contains("give the sweep an `answer`"));
}

#[tokio::test]
async fn branches_are_swept_too() {
    let sweep = || {
        Sweep::new(async || Gateway::default(), Gateway::split, Table { guests: 2 })
            .answer::<Pay>(async |gateway, pause| gateway.settle(pause.key()))
    };
    let report = sweep()
        .check(async |gateway, done| {
            assert_eq!(gateway.paid(), if done.status() == Status::Succeeded { 2 } else { 0 });
        })
        .await;
    assert_eq!(report.unreached, [""; 0]);
    let strict = sweep().run(async |_, done| assert_eq!(done.status(), Status::Succeeded)).await;
    assert!(last_faults(&strict).contains(&(Fault::Fatal, "pay-bill/pay#2")), "{strict}");
    assert!(strict.findings.iter().any(|one| one.timeline().contains("branch pay-bill:")));
}

#[derive(Serialize, Deserialize, SagaState)]
struct Nothing;

#[saga(name = "slow", version = 1)]
struct Slow {
    #[start]
    call: CallOutside,
}

#[saga_executor(command, state = Nothing, in_doubt = manual, retry = RetryPolicy::attempts(2))]
struct CallOutside;

/// As with a socket, nothing tells the runtime that an answer is on its way.
async fn wait_for_another_thread() {
    let (answer, answered) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_millis(3));
        answer.send(())
    });
    answered.await.unwrap();
}

impl Command for CallOutside {
    async fn process(&self, _: &mut Nothing, step: Step<Self>) -> StepResult<Self> {
        wait_for_another_thread().await;
        Ok(step.complete("CALLED"))
    }

    async fn revert(&self, _: &Nothing, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("UNDONE"))
    }
}

impl Listener<Nothing> for CallOutside {
    async fn on_finished(&self, _: &Notice<Nothing>) -> ListenerResult {
        wait_for_another_thread().await;
        Ok(())
    }
}

#[tokio::test]
async fn real_waits_of_executors_and_listeners_do_not_time_out() {
    let report = Sweep::new(async || (), |()| Slow { call: CallOutside }, Nothing)
        .configure(|(), engine| engine.listener::<Slow>(CallOutside))
        .check(async |(), done| {
            assert!(done.status().is_finished());
            assert!(!done.history().to_string().contains("time-out"));
        })
        .await;
    let reasons = Vec::from_iter(report.unfinished.keys());
    assert_eq!(reasons, ["`call-outside` asks a person, as its `in_doubt` says"]);
}
