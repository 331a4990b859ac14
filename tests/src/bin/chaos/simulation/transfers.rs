//! Transfers that lock random pairs of a few accounts, at a bank with a limit, a rate and a breaker.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use saga_core::{
    EngineBuilder, Error, Run, StepContext,
    operate::{Filter, HoldExit},
    prelude::*,
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    calls::{hold, hold_and_end, reach, unless_refused},
    nodes::Cluster,
};

pub const NAME: &str = "transfer";
const ACCOUNTS: u8 = 6;
const CALL: Duration = Duration::from_millis(10);

#[derive(Clone, Serialize, Deserialize, SagaState)]
struct Money {
    accounts: [u8; 2],
    /// How many attempts of each call fail.
    failures: u32,
    is_refused: bool,
    /// Whether the credit takes a second, in which no node has the saga.
    pauses: bool,
    is_credited: bool,
}

fn accounts(money: &Money) -> [String; 2] {
    money.accounts.map(|account| format!("account:{account}"))
}

#[saga(name = "transfer", version = 1)]
struct Transfer {
    #[start]
    debit: Debit,
    credit: Credit,
    receipt: Receipt,
}

#[saga_executor(command, state = Money, next(Credit), in_doubt = revert, service = "bank", lock = accounts, until = Credit)]
struct Debit(Bank);

impl Command for Debit {
    async fn process(&self, money: &mut Money, step: Step<Self>) -> StepResult<Self> {
        self.0.call(money, &step).await?;
        let wait = if money.pauses { Duration::from_secs(1) } else { Duration::ZERO };
        Ok(step.sleep::<Credit>("DEBITED", wait))
    }

    async fn revert(&self, money: &Money, step: Revert<Self>) -> RevertResult<Self> {
        self.0.call(money, &step).await.map(|()| step.done("REFUNDED"))
    }
}

#[saga_executor(query, state = Money, next(Receipt), service = "bank")]
struct Credit(Bank);

impl Query for Credit {
    async fn process(&self, money: &mut Money, step: Step<Self>) -> StepResult<Self> {
        self.0.call(money, &step).await?;
        if money.is_refused {
            return Err(StepError::fatal("CLOSED"));
        }
        money.is_credited = true;
        Ok(step.next::<Receipt>("CREDITED"))
    }
}

#[saga_executor(query, state = Money)]
struct Receipt;

impl Query for Receipt {
    async fn process(&self, _: &mut Money, step: Step<Self>) -> StepResult<Self> {
        sleep(CALL).await;
        Ok(step.complete("SENT"))
    }
}

#[derive(Clone, Default)]
pub struct Bank(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    /// For each account, the transfer behind each call that needed its lock.
    calls: BTreeMap<u8, Vec<String>>,
    /// For each transfer, the time from its start to its last such call.
    lives: BTreeMap<String, Range<Instant>>,
}

impl Bank {
    pub fn register(&self, engine: EngineBuilder) -> EngineBuilder {
        let saga =
            Transfer { debit: Debit(self.clone()), credit: Credit(self.clone()), receipt: Receipt };
        engine.saga(saga).service_limit("bank", 1).service_rate("bank", 50).service_breaker("bank")
    }

    async fn call(&self, money: &Money, step: &StepContext) -> Result<(), NonFatalError> {
        if !money.is_credited {
            let Books { calls, lives } = &mut *self.0.lock();
            let key = step.business_key();
            for account in money.accounts {
                calls.entry(account).or_default().push(key.to_owned());
            }
            lives.entry(key.to_owned()).and_modify(|life| life.end = Instant::now());
        }
        sleep(CALL).await;
        if step.attempt() > money.failures {
            Ok(())
        } else {
            Err(NonFatalError::unknown("NO_REPLY"))
        }
    }

    /// Starts a transfer, and may then cancel it, hold it, resolve it or pause the bank.
    pub async fn transfer(&self, cluster: &Cluster, number: u64, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed);
        let key = &format!("transfer-{number}");
        let money = Money {
            accounts: [(); 2].map(|()| random.random_range(0..ACCOUNTS)),
            failures: random.random_range(0..6) / 5,
            is_refused: random.random_ratio(1, 5),
            pauses: random.random_ratio(1, 10),
            is_credited: false,
        };
        self.0.lock().lives.insert(key.clone(), Instant::now()..Instant::now());
        let start = async |engine: Engine| engine.start::<Transfer>(key, money.clone()).await;
        cluster.call_until_answered(start).await;

        sleep(CALL * random.random_range(0..100)).await;
        let (choice, duration) = (random.random_range(0..12), CALL * random.random_range(0..50));
        let act = async |engine: Engine, run: Run<Transfer>| match choice {
            0 | 1 => unless_refused(engine.cancel(run.id(), "the payer left").await),
            2 | 3 => hold(&engine, run.id(), duration).await,
            4 => hold_and_end(&engine, run.id(), duration, HoldExit::Resolve).await,
            5 => {
                engine.operator("ops").pause_service("bank", "maintenance").await?;
                sleep(duration).await;
                engine.operator("ops").resume_service("bank").await
            }
            _ => Ok(()),
        };
        reach(cluster, key, act).await;
    }

    /// Waits until every transfer has ended. It ends a pause or a hold whose end was lost.
    pub async fn until_over(client: &Engine) -> Result<(), Error> {
        client.operator("ops").resume_service("bank").await?;
        let all = Filter::default().saga(NAME).limit(10_000);
        loop {
            let mut open = client.inspector().list(&all).await?;
            open.retain(|saga| !saga.status.is_finished());
            if open.is_empty() {
                return Ok(());
            }
            for held in open.iter().filter(|saga| saga.status == Status::ManualProcessing) {
                hold(client, &held.id, Duration::ZERO).await?;
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// No transfer may use an account again after another has. Those that were under way while
    /// commits were lost are excused.
    pub fn audit(&self, lost: &[Range<Instant>]) -> Vec<String> {
        let Books { calls, lives } = &*self.0.lock();
        let is_judged = |key: &&String| {
            let life = &lives[*key];
            !lost.iter().any(|lost| life.start <= lost.end && life.end >= lost.start)
        };
        let shared = |(account, calls): (&u8, &Vec<String>)| {
            let mut holders = Vec::from_iter(calls.iter().filter(is_judged));
            holders.dedup();
            let again = (0..holders.len()).find(|&at| holders[..at].contains(&holders[at]))?;
            Some(format!(
                "locks: {} shared account {account} with {}",
                holders[again],
                holders[again - 1]
            ))
        };
        calls.iter().filter_map(shared).collect()
    }
}
