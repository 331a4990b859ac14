//! The stream of notices behind `Run::watch`.

use std::{collections::VecDeque, sync::Arc};

use futures_util::{Stream, stream};
use tokio::time::timeout;

use super::polling::PollBackoff;
use crate::{
    definition::{
        listener::{Notice, RawNotice},
        state::SagaState,
    },
    engine::{
        driver::raw_notice,
        journal::Journal,
        node::{Node, waiters::Subscription},
    },
    machine::instance::Instance,
};

pub(super) fn watch<S: SagaState>(
    node: Arc<Node>,
    subscription: Arc<Subscription>,
) -> impl Stream<Item = Notice<S>> + Send + Unpin {
    let counted = node.waiters.stream();
    let watch = Watch { node, subscription, journal: None, pending: VecDeque::new() };
    Box::pin(stream::unfold((watch, counted), |(mut watch, counted)| async {
        Some((watch.next().await?, (watch, counted)))
    }))
}

struct Watch {
    node: Arc<Node>,
    subscription: Arc<Subscription>,
    journal: Option<Arc<Journal>>,
    pending: VecDeque<RawNotice>,
}

impl Watch {
    async fn next<S: SagaState>(&mut self) -> Option<Notice<S>> {
        let Self { node, subscription, journal, pending } = self;
        let mut backoff = PollBackoff::new(node, false);
        while pending.is_empty() {
            let changed = subscription.changed.notified();
            let mut collect = |saga: &Instance| {
                pending.extend(saga.notices.of_entry(saga.head).map(|one| raw_notice(saga, one)));
            };
            match journal {
                Some(journal) if journal.instance.status().is_finished() => return None,
                Some(journal) => node.journals.refresh(journal, collect).await.ok()?,
                None => journal
                    .insert(node.journals.load_whole(&subscription.id).await.ok()?)
                    .replay(&node.journals.graphs(), |_, saga| collect(saga)),
            }
            if pending.is_empty() {
                drop(timeout(backoff.next(node), changed).await);
            }
        }
        let notice = pending.pop_front()?;
        let state = node.journals.state(journal.as_ref()?, notice.issued.state).await.ok()?;
        Notice::load(notice, &state).ok()
    }
}
