//! Forks of different sagas, and forks from the pivot.

use crate::support::*;

on_stores!([memory]:
    join_gets_only_the_winner_of_two_different_sagas,
    branch_past_the_pivot_may_fail_alone_and_undo_itself,
);

/// The amount that is refused.
const TOO_MUCH: u32 = 100;

#[derive(Default, Serialize, Deserialize, SagaState)]
struct Sale {
    amounts: [u32; 2],
    results: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, SagaState)]
struct Card(u32);

#[derive(Debug, Serialize, Deserialize, SagaState)]
struct Voucher(u32);

#[saga(name = "by-card", version = 1)]
struct ByCard(#[start] Authorize, Check);

#[saga_executor(command, state = Card, next(_), in_doubt = revert)]
struct Authorize;

impl Command for Authorize {
    async fn process(&self, _: &mut Card, step: Step<Self>) -> StepResult<Self> {
        Ok(step.proceed_after("AUTHORIZED", SECOND))
    }

    async fn revert(&self, _: &Card, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("VOIDED"))
    }
}

#[saga_executor(query, state = Card, next(_))]
struct Check;

impl Query for Check {
    async fn process(&self, card: &mut Card, step: Step<Self>) -> StepResult<Self> {
        if card.0 == TOO_MUCH { Err(StepError::fatal("OVER")) } else { Ok(step.proceed("FINE")) }
    }
}

#[saga(name = "by-voucher", version = 1)]
struct ByVoucher(#[start] Redeem);

#[saga_executor(query, state = Voucher, next(_))]
struct Redeem;

impl Query for Redeem {
    async fn process(&self, it: &mut Voucher, step: Step<Self>) -> StepResult<Self> {
        if it.0 == TOO_MUCH { Err(StepError::fatal("OVER")) } else { Ok(step.proceed("REDEEMED")) }
    }
}

#[saga(name = "pay-either", version = 1)]
struct PayEither {
    #[start]
    #[step(name = "either")]
    race: Race,
    card: ByCard,
    voucher: ByVoucher,
    note: NoteWinner,
}

#[saga_executor(query, state = Sale, fork(ByCard, ByVoucher), wait = first, join = NoteWinner)]
struct Race;

impl Query for Race {
    async fn process(&self, sale: &mut Sale, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork((Card(sale.amounts[0]), Voucher(sale.amounts[1])), "RACED"))
    }
}

#[saga_executor(query, state = Sale, next(_))]
struct NoteWinner;

impl Query for NoteWinner {
    async fn process(&self, sale: &mut Sale, step: Step<Self>) -> StepResult<Self> {
        sale.results.push(format!("{:?}", step.branches::<Race>()?));
        Ok(step.proceed("NOTED"))
    }
}

async fn join_gets_only_the_winner_of_two_different_sagas(db: TestDb) {
    let (card, voucher) = (ByCard(Authorize, Check), ByVoucher(Redeem));
    let saga = PayEither { race: Race, card, voucher, note: NoteWinner };
    let engine = db.engine().await.saga(saga).build().await.unwrap();

    for (amounts, expected) in
        [([1, 2], "(None, Some(Voucher(2)))"), ([1, TOO_MUCH], "(Some(Card(1)), None)")]
    {
        let sale = Sale { amounts, ..Sale::default() };
        let run = engine.start::<PayEither>(expected, sale).await.unwrap();
        assert_eq!(run.wait().await.unwrap().state().results, [expected]);
    }
}

#[saga(name = "pay-out", version = 1)]
struct PayOut {
    #[start]
    close: Close,
    card: ByCard,
    voucher: ByVoucher,
    note: NoteAll,
}

#[saga_executor(pivot, state = Sale, fork(ByCard, ByVoucher), wait = settled, join = NoteAll)]
struct Close;

impl Pivot for Close {
    async fn process(&self, sale: &mut Sale, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork((Card(sale.amounts[0]), Voucher(sale.amounts[1])), "CLOSED"))
    }
}

#[saga_executor(retriable, state = Sale, next(_))]
struct NoteAll;

impl Retriable for NoteAll {
    async fn process(&self, sale: &mut Sale, step: Step<Self>) -> StepResult<Self> {
        let (card, voucher) = step.branches::<Close>()?;
        sale.results = vec![card.unwrap_err().to_string(), format!("{voucher:?}")];
        Ok(step.proceed("NOTED"))
    }
}

async fn branch_past_the_pivot_may_fail_alone_and_undo_itself(db: TestDb) {
    let (card, voucher) = (ByCard(Authorize, Check), ByVoucher(Redeem));
    let saga = PayOut { close: Close, card, voucher, note: NoteAll };
    let engine = db.engine().await.saga(saga).build().await.unwrap();
    let sale = Sale { amounts: [TOO_MUCH, 2], ..Sale::default() };

    let run = engine.start::<PayOut>(KEY, sale).await.unwrap();

    assert_eq!(
        run.wait().await.unwrap().state().results,
        ["check (fatal): OVER", "Ok(Voucher(2))"]
    );
    let card = run.branches::<ByCard>().await.unwrap().remove(0);
    assert_eq!(card.wait().await.unwrap().events(), ["AUTHORIZED", "VOIDED"]);
}
