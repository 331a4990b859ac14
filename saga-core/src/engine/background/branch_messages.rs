//! Delivers the messages between sagas and their branches.
//!
//! A message is queued in the commit that causes it, and deleted in the one that records it. All
//! that wait for one saga become one entry, so ten thousand branches do not contend for their parent.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use tokio::time::timeout;

use crate::{
    engine::{append, error::Error, node::Node, outage::Outage},
    model::{
        entry::{BranchMessage, Change},
        ids::SagaId,
        json,
    },
    store::QueuedBranchMessage,
};

const PAGE: usize = 1024;

/// Delivers what this node queues. If it `polls`, it also looks as it starts and at each heartbeat,
/// for messages whose sender died.
pub(crate) async fn run(node: Arc<Node>, polls: bool) {
    let outage = Outage::default();
    let queued = &node.wakeups.branch_messages;
    if polls {
        queued.notify_one();
    }
    loop {
        if polls {
            drop(timeout(node.settings.heartbeat(), queued.notified()).await);
        } else {
            queued.notified().await;
        }
        let mut after = Some(0);
        while let Some(from) = after {
            let page = outage.retry(|| node.store.branch_messages(from, PAGE)).await;
            after = page.get(PAGE - 1).map(|last| last.id);
            let mut by_saga = BTreeMap::<_, Vec<_>>::new();
            for message in page {
                by_saga.entry(message.saga_id.clone()).or_default().push(message);
            }
            join_all(by_saga.iter().map(|(id, messages)| deliver(&node, id, messages))).await;
        }
    }
}

async fn deliver(node: &Arc<Node>, id: &SagaId, stored: &[QueuedBranchMessage]) {
    let parse = |one: &QueuedBranchMessage| match json::decode::<BranchMessage>(&one.body) {
        Ok(message) => Some((one.id, message)),
        Err(error) => {
            tracing::error!(saga.id = %id, row = one.id, %error, "a branch message is damaged");
            None
        }
    };
    let (ids, messages): (Vec<_>, Vec<_>) = stored.iter().filter_map(parse).unzip();
    let appended = append::append_consuming(node, id, &ids, |saga| {
        let new: Vec<_> = messages.iter().filter(|one| saga.is_new_message(one)).cloned().collect();
        Ok(((!new.is_empty()).then_some(Change::BranchMessages(new)), ()))
    });
    let delivered = match appended.await {
        Err(Error::NotFound(_)) => append::consume(node, &ids).await,
        other => other,
    };
    if let Err(error) = delivered {
        tracing::warn!(saga.id = %id, %error, "branch messages stay queued for the next poll");
    }
}
