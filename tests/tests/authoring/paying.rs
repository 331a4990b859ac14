//! A saga that waits for a gateway's callback, and one that runs it once for each guest.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use saga_core::prelude::*;
use serde::{Deserialize, Serialize};

pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// Whether each key has been paid, or voided.
#[derive(Clone, Default)]
pub struct Gateway(Arc<Mutex<HashMap<String, bool>>>);

impl Gateway {
    pub fn settle(&self, key: &str) -> bool {
        *self.0.lock().entry(key.to_owned()).or_insert(true)
    }

    pub fn paid(&self) -> usize {
        self.0.lock().values().filter(|paid| **paid).count()
    }

    pub fn saga(&self) -> PayBill {
        PayBill { pay: Pay(self.clone()) }
    }

    pub fn split(&self) -> SplitBill {
        SplitBill { split: Split, share: self.saga(), close: Close }
    }
}

#[derive(Clone, Serialize, Deserialize, SagaState)]
pub struct Bill {
    pub patience: Option<Duration>,
    /// The bug: a time-out is taken for a payment.
    pub trusts_silence: bool,
}

pub const BILL: Bill = Bill { patience: Some(DAY), trusts_silence: false };

#[saga(name = "pay-bill", version = 1)]
pub struct PayBill {
    #[start]
    pay: Pay,
}

#[saga_executor(command, state = Bill, resume = bool, in_doubt = revert)]
pub struct Pay(pub Gateway);

impl Command for Pay {
    async fn process(&self, bill: &mut Bill, step: Step<Self>) -> StepResult<Self> {
        match step.wake() {
            Wake::First => {
                step.send("bills.pay", &"please", 1)?;
                Ok(step.pause("ASKED", bill.patience))
            }
            Wake::Resumed(true) => Ok(step.complete("PAID")),
            Wake::TimedOut if bill.trusts_silence => Ok(step.complete("PAID")),
            Wake::Resumed(false) | Wake::TimedOut => Err(StepError::fatal("NOT_PAID")),
        }
    }

    async fn revert(&self, _: &Bill, step: Revert<Self>) -> RevertResult<Self> {
        self.0.0.lock().insert(step.forward_key().to_string(), false);
        Ok(step.done("VOIDED"))
    }
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Table {
    pub guests: usize,
}

#[saga(name = "split-bill", version = 1)]
pub struct SplitBill {
    #[start]
    split: Split,
    share: PayBill,
    close: Close,
}

#[saga_executor(query, state = Table, fork_each(PayBill), join = Close)]
pub struct Split;

impl Query for Split {
    async fn process(&self, table: &mut Table, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork_each(vec![BILL; table.guests], "SPLIT"))
    }
}

#[saga_executor(query, state = Table)]
pub struct Close;

impl Query for Close {
    async fn process(&self, _: &mut Table, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete(format!("CLOSED_{}", step.branches::<Split>()?.len())))
    }
}
