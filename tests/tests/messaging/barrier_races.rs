use futures_util::future::join_all;
use rand::seq::SliceRandom;
use saga_store_seaorm::{Barrier, BarrierError, Reply};
use saga_tests::{TestDb, on_every_database};

use crate::{
    barrier::{release, reserve},
    service::{ledger, open, write},
};

on_every_database!(
    racing_calls_leave_an_effect_with_its_undo_or_neither,
    racing_duplicates_all_get_the_one_answer,
    a_racing_confirm_is_never_proved_wrong,
);

const KEYS: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Call {
    Forward,
    /// A forward call whose work fails, so that those who wait for it see a rollback.
    Failing,
    Refusing,
    Undo,
    Confirm,
}

/// Returns whether the caller was told that the effect is there, if it was told anything.
async fn call(barrier: &Barrier, key: &str, call: Call) -> Option<bool> {
    let answer = match call {
        Call::Forward => reserve(barrier, key, 1).await,
        Call::Failing | Call::Refusing => {
            barrier
                .run(&key.into(), &1, async |transaction| {
                    write(transaction, &format!("{key} half done")).await?;
                    if call == Call::Failing {
                        Err("no luck".into())
                    } else {
                        Ok(Reply::refused("NO"))
                    }
                })
                .await
        }
        Call::Undo => return release(barrier, key).await.map(|()| None).unwrap(),
        Call::Confirm => return Some(barrier.confirm::<u32>(&key.into()).await.unwrap().is_some()),
    };
    match answer {
        Ok(_) => Some(true),
        Err(BarrierError::Cancelled | BarrierError::Refused(_)) => Some(false),
        Err(BarrierError::Failed(_)) if call == Call::Failing => None,
        Err(error) => panic!("{call:?} of {key}: {error}"),
    }
}

/// Races `calls` from two pools on each key. Returns what the callers heard and what was written.
async fn race(db: &TestDb, calls: &[Call]) -> Vec<(Vec<bool>, Vec<String>)> {
    let stores = [open(db).await, open(db).await];
    let barriers = stores.each_ref().map(|store| store.barrier("stock.reserve"));
    let mut heard = Vec::new();
    for key in (0..KEYS).map(|number| number.to_string()) {
        let mut calls = calls.to_vec();
        calls.shuffle(&mut rand::rng());
        let racers = calls.iter().zip(barriers.iter().cycle());
        let answers = join_all(racers.map(|(kind, barrier)| call(barrier, &key, *kind))).await;
        heard.push((format!("{key} "), answers.into_iter().flatten().collect()));
    }
    let entries = ledger(&stores[0]).await;
    let of = |key: &str| {
        entries.iter().filter_map(|entry| entry.strip_prefix(key).map(Into::into)).collect()
    };
    heard.into_iter().map(|(key, answers)| (answers, of(&key))).collect()
}

async fn racing_calls_leave_an_effect_with_its_undo_or_neither(db: TestDb) {
    use Call::*;
    let results = race(&db, &[Forward, Forward, Forward, Forward, Failing, Undo, Undo]).await;
    for (heard, written) in &results {
        let expected: &[&str] = if heard.contains(&true) { &["+1", "-1"] } else { &[] };
        assert_eq!(written, expected);
    }
    assert!(results.iter().any(|(_, written)| !written.is_empty()), "no forward call ever won");
}

async fn racing_duplicates_all_get_the_one_answer(db: TestDb) {
    use Call::*;
    all_agree(race(&db, &[Forward, Forward, Forward, Failing, Refusing, Refusing]).await);
}

async fn a_racing_confirm_is_never_proved_wrong(db: TestDb) {
    use Call::*;
    all_agree(race(&db, &[Forward, Forward, Failing, Confirm, Confirm]).await);
}

fn all_agree(results: Vec<(Vec<bool>, Vec<String>)>) {
    for (heard, written) in results {
        let expected: &[&str] = if heard[0] { &["+1"] } else { &[] };
        assert!(heard.iter().all(|answer| *answer == heard[0]), "{heard:?}");
        assert_eq!(written, expected);
    }
}
