//! The rules that must hold at the end, between the ledger and the store.

use std::{collections::HashMap, time::Duration};

use saga_core::{
    Delivery, Engine, Error, SagaId, Status,
    operate::{Filter, HoldExit, Summary},
};
use saga_tests::cluster::{Charge, Stage};

use crate::{
    ledger::{Account, Facts, Ledger, Loss, Violation},
    plan::Plan,
};

/// What the engine still owes an order.
pub fn owed(plan: &Plan, facts: &Facts) -> Option<String> {
    let forked = facts.effects.keys().any(|stage| matches!(stage, Stage::Label(_)))
        || facts.listeners.keys().any(Option::is_some);
    let mut parcels = (0..plan.parcels()).filter(|_| forked);
    let is_told = |parcel| facts.listeners.get(&Some(parcel)).is_some_and(|it| it.ended.is_some());
    if facts.started.is_none() {
        Some("its start was never acknowledged".to_owned())
    } else if facts.ended().is_none() {
        let effects: Vec<_> = facts.effects.iter().map(|(stage, it)| (stage, it.1)).collect();
        Some(format!("its listener never heard it end; the participants have {effects:?}"))
    } else if let Some(parcel) = parcels.find(|&parcel| !is_told(parcel)) {
        Some(format!("the listener of parcel {parcel} never heard it end"))
    } else if !facts.deliveries.is_empty() && !facts.callback_taken && !facts.callback_reported {
        Some(format!("its callback was {:?}, and then lost", facts.deliveries))
    } else {
        None
    }
}

/// Every stored saga.
pub async fn stored(engine: &Engine) -> anyhow::Result<HashMap<SagaId, Summary>> {
    let (mut sagas, mut filter) = (HashMap::new(), Filter::default().limit(1000));
    loop {
        let page = engine.inspector().list(&filter).await?;
        let Some(last) = page.last() else { return Ok(sagas) };
        filter.after = Some((last.created_at, last.id.clone()));
        sagas.extend(page.into_iter().map(|saga| (saga.id.clone(), saga)));
    }
}

/// Waits until no saga needs a node. What a failover has lost is done again: a gateway sends its
/// callback, and an operator ends a hold.
pub async fn until_settled(ledger: &Ledger, client: &Engine) {
    let inspector = client.inspector();
    let open =
        Filter::default().status(Status::Running).status(Status::ManualProcessing).limit(10_000);
    while !inspector.unfinished().await.is_ok_and(|live| live.iter().all(|count| count.total == 0))
    {
        let sagas = inspector.list(&open).await.unwrap_or_default();
        // On a busy machine, a report of every running saga would take minutes.
        for saga in sagas.into_iter().filter(may_lack_input) {
            let Ok(order) = saga.business_key.parse::<u64>() else { continue };
            if ledger.accounts[order as usize].facts.lock().loss != Loss::Nothing {
                drop(repeat_lost_input(client, &saga.id, order).await);
            }
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn may_lack_input(saga: &Summary) -> bool {
    saga.status == Status::ManualProcessing
        || (saga.waiting && saga.step.as_deref() == Some("charge"))
}

async fn repeat_lost_input(client: &Engine, id: &SagaId, order: u64) -> Result<(), Error> {
    let report = client.inspector().report(id).await?;
    if report.held_by.is_some() {
        let operator = client.operator("ops");
        let token = operator.take_over(id, "its release was lost").await?;
        operator.end_hold(id, &token, HoldExit::Release, "all is well").await?;
    } else if let Some(token) =
        report.resume_token.filter(|_| report.summary.step.as_deref() == Some("charge"))
    {
        client.resume::<Charge>(&token, order).harmless_when_late().await?;
    }
    Ok(())
}

/// Whatever was lost, each saga that is left can be read whole, has ended, and has a short journal.
pub async fn check_journals(
    engine: &Engine,
    sagas: impl Iterator<Item = &SagaId>,
    max_rows: u32,
) -> Vec<String> {
    let mut violations = Vec::new();
    for id in sagas {
        violations.extend(match engine.inspector().report(id).await {
            Err(error) => Some(format!("journals: {error}")),
            Ok(report) if !report.summary.status.is_finished() => Some(format!(
                "hanging: {:?}; it waits for {:?}, or has stopped for {:?}",
                report.summary, report.waiting, report.stopped
            )),
            Ok(report) => {
                let rows = report.history.entries.last().map_or(0, |entry| entry.seq + 1);
                (rows > max_rows).then(|| format!("rows: {id} has {rows}"))
            }
        });
    }
    violations.sort();
    violations
}

/// The violations among the first `placed` orders, and in the books.
pub fn audit(ledger: &Ledger, placed: usize, stored: &HashMap<SagaId, Summary>) -> Vec<String> {
    let loss_of = |order: u64| ledger.accounts[order as usize].facts.lock().loss;
    let counts = |violation: &Violation| match loss_of(violation.order) {
        Loss::Nothing => true,
        Loss::Entries => violation.rule == "keys",
        Loss::Start => false,
    };
    let seen = std::mem::take(&mut ledger.books.lock().violations).into_iter().filter(counts);
    let mut violations: Vec<_> = seen
        .map(|Violation { rule, order, what }| format!("{rule}: order {order}: {what}"))
        .collect();
    let mut is_whole = true;
    let (mut cents, mut items, mut heard) = (0, 0, 0);
    for Account { number, plan, facts, .. } in &ledger.accounts[..placed] {
        let facts = facts.lock();
        if facts.loss != Loss::Nothing {
            is_whole = false;
        } else if let Err((rule, what)) = judge(plan, &facts, stored) {
            violations.push(format!("{rule}: order {number}: {what}"));
        }
        heard += facts.listeners.len();
        let saga = facts.started.as_ref().and_then(|id| stored.get(id));
        if saga.is_some_and(|saga| saga.status == Status::Succeeded) {
            (cents, items) = (cents + plan.cents, items + plan.items);
        }
    }
    let books = ledger.books.lock();
    let totals = [
        ("money", "cents taken", books.cents_taken, cents),
        ("stock", "items shipped", books.items_shipped, items),
        ("stock", "items still reserved", books.items_reserved, 0),
        ("listeners", "sagas heard of", heard as i64, stored.len() as i64),
    ];
    let wrong = totals.into_iter().filter(|(.., found, expected)| is_whole && found != expected);
    let totals = wrong.map(|(rule, what, found, expected)| {
        format!("{rule}: {found} {what}, where the stored sagas make it {expected}")
    });
    totals.chain(violations).collect()
}

fn judge(
    plan: &Plan,
    facts: &Facts,
    stored: &HashMap<SagaId, Summary>,
) -> Result<(), (&'static str, String)> {
    let check = |holds: bool, rule, what: &dyn Fn() -> String| {
        if holds { Ok(()) } else { Err((rule, what())) }
    };
    if let Some(id) = &facts.started {
        check(stored.contains_key(id), "starts", &|| format!("{id} was acknowledged, and lost"))?;
    }
    if let Some(what) = owed(plan, facts) {
        let saga = facts.started.as_ref().and_then(|id| stored.get(id));
        return Err(("hanging", format!("{what}; the store has {saga:?}")));
    }
    let root = &facts.listeners[&None].saga_id;
    check(facts.started.as_ref() == Some(root), "starts", &|| format!("it ran as {root} too"))?;

    let succeeded = facts.ended() == Some(Status::Succeeded);
    let status = if succeeded { Status::Succeeded } else { Status::Compensated };
    for told in facts.listeners.values() {
        let saga = stored.get(&told.saga_id);
        let agrees =
            saga.is_some_and(|it| it.status == status && it.owner.is_none() && !it.flagged);
        check(agrees && told.ended == Some(status), "outcome", &|| {
            format!("it is {status}, a listener heard {:?}, and the store has {saga:?}", told.ended)
        })?;
    }
    let mut commands = plan.stages().filter(|stage| *stage != Stage::Pack);
    let odd = commands.find(|&stage| facts.stands(stage) != succeeded);
    check(odd.is_none(), "effects", &|| {
        format!(
            "it is {status}, but {:?} {}",
            odd.unwrap(),
            ["stands", "does not stand"][usize::from(succeeded)]
        )
    })?;

    let must_fail = plan.refused_at.is_some() || facts.cancelled;
    // A cancel may be stored by a node that dies, and then be refused by the next as too late.
    let may_fail =
        must_fail || plan.cancel_after.is_some() || (facts.timed_out && !facts.callback_taken);
    check(if succeeded { !must_fail } else { may_fail }, "outcome", &|| {
        format!("it is {status}; refused at {:?}, cancelled: {}", plan.refused_at, facts.cancelled)
    })?;

    let count = |wanted| facts.deliveries.iter().filter(|delivery| **delivery == wanted).count();
    let truthful = count(Delivery::Unknown) == 0
        && count(Delivery::Accepted) + count(Delivery::Stale) <= 1
        && count(Delivery::Accepted) <= usize::from(facts.callback_seen)
        && count(Delivery::Stale) <= usize::from(facts.callback_reported);
    check(truthful, "callbacks", &|| {
        format!("the gateway was told {:?}; seen: {}", facts.deliveries, facts.callback_seen)
    })
}
