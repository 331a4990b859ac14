//! Tells a running step that its saga is to turn back, once the step has asked to be told.

use std::{convert::Infallible, future::pending, sync::Arc};

use tokio::{sync::Notify, time::timeout};

use crate::{
    definition::context::StepContext,
    engine::{admission::RunPermit, journal::Journal, node::Node},
};

pub(super) async fn watch(
    node: &Node,
    permit: &RunPermit,
    journal: &Arc<Journal>,
    context: &StepContext,
) -> Infallible {
    let saga = &journal.instance;
    if saga.failure.is_none() && !saga.cannot_go_back() {
        context.cancellation.asked.wait().await;
        Box::pin(until_cancelled(node, &permit.active.saga.appended, journal.clone())).await;
        context.cancellation.happened.set(()).ok();
    }
    pending().await
}

async fn until_cancelled(node: &Node, appended: &Notify, mut journal: Arc<Journal>) {
    // If the read fails, this node has lost the saga, and the step may as well stop.
    while node.journals.refresh(&mut journal, |_| {}).await.is_ok() {
        let deadline = journal.instance.pending_deadline().map(|at| node.clock.until(at));
        if journal.instance.cancel.is_some() || deadline.is_some_and(|left| left.is_zero()) {
            return;
        }
        let poll = node.settings.poll;
        drop(timeout(deadline.unwrap_or(poll).min(poll), appended.notified()).await);
    }
}
