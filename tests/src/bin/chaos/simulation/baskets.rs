//! Baskets whose lines fail alone and whose carriers race.

use std::{cell::RefCell, ops::Range, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use saga_core::{Engine, Error, Run, Status, operate::Filter};
use saga_tests::market::{Basket, Market, NAMES, Part, Trouble};
use tokio::time::{Instant, sleep};

use super::{
    calls::{hold, reach, unless_refused},
    nodes::Cluster,
};

const EFFECTS: [&str; 7] = [
    "pay",
    "line-0/reserve",
    "line-0/quote-0/book",
    "line-0/quote-1/book",
    "line-0/label-0/book",
    "line-1/quote-0/book",
    "line-1/pack",
];

#[derive(Default)]
pub struct Buyers {
    pub market: Market,
    started: RefCell<Vec<(String, Instant)>>,
}

impl Buyers {
    /// Starts a basket, and may then cancel or hold it.
    pub async fn buy(&self, cluster: &Cluster, number: u64, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed);
        let mut troubles = Vec::new();
        for effect in EFFECTS {
            let kinds =
                [Trouble::Refused, Trouble::Broken, Trouble::Slow(random.random_range(0..3_000))];
            let trouble = kinds.choose(&mut random).copied().filter(|_| random.random_ratio(1, 4));
            troubles.extend(trouble.map(|trouble| (effect, trouble)));
        }
        let (key, basket) = (&format!("basket-{number}"), Part::basket(2, 2, &troubles));
        self.started.borrow_mut().push((key.clone(), Instant::now()));
        let start = async |engine: Engine| engine.start::<Basket>(key, basket.clone()).await;
        cluster.call_until_answered(start).await;

        let moment = Duration::from_millis(random.random_range(0..500));
        sleep(moment).await;
        let choice = random.random_range(0..6);
        let act = async |engine: Engine, run: Run<Basket>| match choice {
            0 => unless_refused(engine.cancel(run.id(), "the buyer left").await),
            1 => hold(&engine, run.id(), moment).await,
            _ => Ok(()),
        };
        reach(cluster, key, act).await;
    }

    /// Acts as the person whom some undos need, and then judges each basket by the ledger. Those
    /// that were under way while commits were lost are excused.
    pub async fn audit(
        &self,
        client: &Engine,
        lost: &[Range<Instant>],
    ) -> Result<Vec<String>, Error> {
        self.market.repair();
        while attend(client).await? {
            sleep(Duration::from_secs(1)).await;
        }
        let mut violations = Vec::new();
        for (key, started) in self.started.take() {
            let last_call = self.market.last_call(&key).unwrap_or(started);
            if let Some(run) = client.find::<Basket>(&key).await?
                && !lost.iter().any(|lost| started <= lost.end && last_call >= lost.start)
            {
                violations.extend(self.market.judge(&run.snapshot().await?).err());
            }
        }
        Ok(violations)
    }
}

/// Returns whether anything has yet to end.
async fn attend(client: &Engine) -> Result<bool, Error> {
    let (inspector, mut is_busy) = (client.inspector(), false);
    for name in NAMES {
        for saga in inspector.list(&Filter::default().saga(name).limit(10_000)).await? {
            match saga.status {
                Status::FailedManual => {
                    unless_refused(client.operator("ops").retry(&saga.id, "it is back").await)?
                }
                Status::ManualProcessing => hold(client, &saga.id, Duration::ZERO).await?,
                _ => {}
            }
            let forks = inspector.report(&saga.id).await?.forks;
            is_busy |= !saga.status.is_finished() || forks.iter().any(|fork| fork.unfinished > 0);
        }
    }
    Ok(is_busy)
}
