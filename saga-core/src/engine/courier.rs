//! Delivers the signals between sagas and their branches.
//!
//! A signal is queued in the commit that causes it and deleted in the one that records it. All that
//! wait for one saga become one entry, so ten thousand branches do not contend for their parent.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use tokio::time::timeout;

use super::{batcher::until_it_works, error::Error, health::Outage, node::Node};
use crate::{
    model::{
        entry::{Change, Signal},
        ids::SagaId,
        json,
    },
    store::StoredSignal,
};

const PAGE: usize = 1024;

/// A node also sweeps as it starts and at each heartbeat, for signals whose sender died.
pub(super) async fn run(node: Arc<Node>, sweeps: bool) {
    let outage = Outage::default();
    if sweeps {
        node.signalled.notify_one();
    }
    loop {
        if sweeps {
            drop(timeout(node.settings.heartbeat(), node.signalled.notified()).await);
        } else {
            node.signalled.notified().await;
        }
        let mut after = Some(0);
        while let Some(from) = after {
            let page = until_it_works(&outage, || node.store.signals(from, PAGE)).await;
            after = page.get(PAGE - 1).map(|last| last.id);
            let mut by_saga = BTreeMap::<_, Vec<_>>::new();
            for signal in page {
                by_saga.entry(signal.saga_id.clone()).or_default().push(signal);
            }
            join_all(by_saga.iter().map(|(id, signals)| deliver(&node, id, signals))).await;
        }
    }
}

async fn deliver(node: &Arc<Node>, id: &SagaId, stored: &[StoredSignal]) {
    let readable = |one: &StoredSignal| match json::decode::<Signal>(&one.body) {
        Ok(signal) => Some((one.id, signal)),
        Err(error) => {
            tracing::error!(saga.id = %id, signal = one.id, %error, "a signal is damaged");
            None
        }
    };
    let (ids, signals): (Vec<_>, Vec<_>) = stored.iter().filter_map(readable).unzip();
    let amended = node.amend(id, &ids, |saga| {
        let news: Vec<_> = signals.iter().filter(|signal| saga.is_news(signal)).cloned().collect();
        Ok(((!news.is_empty()).then_some(Change::Signalled(news)), ()))
    });
    let delivered = match amended.await {
        Err(Error::NotFound(_)) => node.consume(&ids).await,
        other => other,
    };
    if let Err(error) = delivered {
        tracing::warn!(saga.id = %id, %error, "signals stay queued for the next sweep");
    }
}
