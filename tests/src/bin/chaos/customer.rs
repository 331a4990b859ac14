//! The outside world of one order: it starts it, may cancel it, and sends the gateway's callbacks.

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{audit::owed, fleet::Fleet, ledger::Account};

/// Returns once the order is over and everybody has been told.
pub async fn place(account: &Account, fleet: &Fleet) {
    let Account { number, plan, facts, .. } = account;
    let start = async {
        let id = fleet.call_until_answered(async |node| node.start(*number).await).await;
        facts.lock().started = Some(id.clone());
        if let Some(delay) = plan.cancel_after {
            sleep(delay).await;
            let cancelled = fleet.call_until_answered(async |node| node.cancel(&id).await).await;
            facts.lock().cancelled = cancelled;
        }
    };
    let call_back = async {
        let (delay, times) = plan.callback?;
        let token_or_end = |facts: &crate::ledger::Facts| {
            (facts.token.is_some() || facts.ended().is_some()).then(|| facts.token.clone())
        };
        let token = account.until(token_or_end).await?;
        sleep(delay).await;
        let send = |_| fleet.call_until_answered(async |node| node.resume(&token, *number).await);
        let deliveries = join_all((0..times).map(send)).await;
        facts.lock().deliveries = deliveries;
        Some(())
    };
    tokio::join!(start, call_back);
    account.until(|facts| owed(plan, facts).is_none().then_some(())).await;
}
