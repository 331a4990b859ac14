//! Commits that run at once end as if they had run one after another.

use futures_util::future::join_all;

use super::fixtures::*;
use crate::store::{Append, CommitOutcome, Store, Write, filter::Filter};

const RACERS: usize = 6;
const ROUNDS: u32 = 5;

fn names() -> Vec<String> {
    (0..8).map(|n| format!("s{n}")).collect()
}

/// Each racer commits one append for each of [`names`], in an order of its own. Returns the winners.
async fn race(store: &dyn Store, append: impl Fn(&str, usize) -> Append) -> Vec<Append> {
    let racers = (0..RACERS).map(async |racer| {
        let mut appends: Vec<_> = names().iter().map(|name| append(name, racer)).collect();
        appends.rotate_left(racer);
        let writes: Vec<_> = appends.iter().map(|append| write([append.clone()])).collect();
        let mut results: Vec<_> = commit(store, writes).await.into_iter().zip(appends).collect();
        results.rotate_right(racer);
        results
    });
    let results = join_all(racers).await;
    let winning = |saga: usize| {
        let outcomes: Vec<_> = results.iter().map(|racer| racer[saga].0.clone()).collect();
        results[winner(&outcomes)][saga].1.clone()
    };
    (0..names().len()).map(winning).collect()
}

/// The winner's record and projection are the ones stored.
pub async fn racing_appends_have_one_winner(store: &dyn Store) {
    put(store, names().iter().map(|name| start(name))).await;
    for seq in 1..=ROUNDS {
        let append = |name: &str, racer| next(name, seq).projected(settled(at(racer as i64)));
        for won in race(store, append).await {
            let name = won.saga_id.as_str();
            assert_eq!(journal(store, name).await[seq as usize..], [won.record]);
            assert_eq!(row(store, name).await.map(|row| row.projection), won.projection);
        }
    }
}

/// The losers leave no saga and no record.
pub async fn racing_starts_have_one_winner(store: &dyn Store) {
    for round in 0..ROUNDS {
        let saga = |name: &str, racer| format!("{name}-{round}-{racer}");
        let append =
            |name: &str, racer| start(&saga(name, racer)).keyed(&format!("{name}-{round}"));
        for (name, won) in names().iter().zip(race(store, append).await) {
            let by_key = Filter::default().business_key(won.row().identity.business_key.as_str());
            assert_eq!(list(store, &by_key).await, [won.row()]);
            let from: Vec<_> = (0..RACERS).map(|racer| (id(&saga(name, racer)), 0)).collect();
            assert_eq!(tails(store, &from).await.concat().len(), 1);
        }
    }
}

/// The engine resends a write whose first call may still be running.
pub async fn a_write_that_races_itself_is_applied_once(store: &dyn Store) {
    for seq in 0..ROUNDS {
        let append = if seq == 0 { start("a") } else { next("a", seq).projected(paused()) };
        let write = write([append]).messaging("a", "once");
        assert_all_committed(&join_all((0..RACERS).map(|_| outcome(store, write.clone()))).await);
        assert_eq!(journal(store, "a").await.len(), seq as usize + 1);
        assert_eq!(queued(store).await.len(), seq as usize + 1);
    }
}

/// Writes that name the same sagas in opposite orders: one gets them all.
pub async fn writes_that_cross_are_never_torn(store: &dyn Store) {
    put(store, names().iter().map(|name| start(name))).await;
    for seq in 1..=ROUNDS {
        let crossing = |racer| {
            let mut write = write(names().iter().map(|name| next(name, seq).projected(paused())));
            if racer % 2 == 1 {
                write.appends.reverse();
            }
            write
        };
        let writes: Vec<Write> = (0..RACERS).map(crossing).collect();
        let outcomes: Vec<CommitOutcome> =
            join_all(writes.iter().map(|write| outcome(store, write.clone()))).await;
        for append in &writes[winner(&outcomes)].appends {
            assert_eq!(journal(store, append.saga_id.as_str()).await.last(), Some(&append.record));
        }
    }
}
