//! The outside world of one order: it starts it, may cancel it, and sends the gateway's callbacks.

use futures_util::future::join_all;
use saga_core::{Delivery, ResumeToken, SagaId};
use tokio::time::sleep;

use crate::{
    audit::owed,
    ledger::{Account, Loss},
};

/// The nodes as a client sees them. Each call is repeated, on any node, until it is answered.
pub trait Nodes {
    async fn start(&self, order: u64) -> SagaId;

    /// `false` if it comes too late.
    async fn cancel(&self, saga: &SagaId) -> bool;

    async fn resume(&self, token: &ResumeToken, receipt: u64) -> Delivery;
}

/// Returns once the order is over and everybody has been told, or the database has lost part of it.
pub async fn place(account: &Account, nodes: &impl Nodes) {
    tokio::select! {
        biased;
        () = follow(account, nodes) => {}
        () = account.until(|facts| (facts.loss != Loss::Nothing).then_some(())) => {}
    }
    if account.facts.lock().started.is_none() {
        let id = nodes.start(account.number).await;
        account.record(|facts| facts.started = Some(id));
    }
}

async fn follow(account: &Account, nodes: &impl Nodes) {
    let Account { number, plan, .. } = account;
    let start = async {
        let id = nodes.start(*number).await;
        account.record(|facts| facts.started = Some(id.clone()));
        if let Some(delay) = plan.cancel_after {
            sleep(delay).await;
            let cancelled = nodes.cancel(&id).await;
            account.record(|facts| facts.cancelled = cancelled);
        }
    };
    let call_back = async {
        let (delay, times) = plan.callback?;
        let token_or_end = |facts: &crate::ledger::Facts| {
            (facts.token.is_some() || facts.ended().is_some()).then(|| facts.token.clone())
        };
        let token = account.until(token_or_end).await?;
        sleep(delay).await;
        let send = |_| nodes.resume(&token, *number);
        let deliveries = join_all((0..times).map(send)).await;
        account.record(|facts| facts.deliveries = deliveries);
        Some(())
    };
    tokio::join!(start, call_back);
    account.until(|facts| owed(plan, facts).is_none().then_some(())).await;
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;
    use crate::ledger::Ledger;

    /// Answers a start, and then nothing happens.
    struct Quiet;

    impl Nodes for Quiet {
        async fn start(&self, _: u64) -> SagaId {
            "order".parse().unwrap()
        }

        async fn cancel(&self, _: &SagaId) -> bool {
            std::future::pending().await
        }

        async fn resume(&self, _: &ResumeToken, _: u64) -> Delivery {
            std::future::pending().await
        }
    }

    /// After a lost reply, the answer to a start can be the last that is heard of an order.
    #[tokio::test]
    async fn answer_to_a_start_wakes_the_fault_that_waits_for_it() {
        let ledger = Ledger::new(1, &mut StdRng::seed_from_u64(1));
        let account = &ledger.accounts[0];
        let mut started = Box::pin(account.until(|facts| facts.started.clone()));
        assert!((&mut started).now_or_never().is_none());

        place(account, &Quiet).now_or_never();

        assert!(started.now_or_never().is_some());
    }
}
