//! What a driver does while its listener lags or fails.

use tokio::time::sleep;

use super::state::{Driver, Lost};
use crate::model::{entry::Change, ids::NodeId};

impl Driver<'_> {
    /// The listener has failed.
    pub(super) async fn delay_listener(
        &mut self,
        delivered: u32,
        error: String,
    ) -> Result<(), Lost> {
        self.listener = None;
        let notices = &self.journal.instance.notices;
        let failures = if delivered == notices.delivered() { notices.failures + 1 } else { 1 };
        let delay = self.node.settings.listener_retry.delay_after(failures);
        let until = delay.map(|delay| self.node.clock.now() + delay);
        self.commit(Change::ListenerDelayed { delivered, error: Some(error), until }).await
    }

    /// Waits for the listener to catch up. The saga must still wake for callbacks and timers.
    pub(super) async fn await_listener(&mut self, owner: NodeId) -> Result<(), Lost> {
        let node = self.node;
        let saga = &self.journal.instance;
        let listener = match &self.listener {
            Some(listener) if listener.delivered() < saga.notices.issued() => listener,
            _ => return self.commit(Change::Custody).await,
        };
        let room = node.admission.room(&saga.graph.name);
        let permit = &mut self.permit;
        permit.listener_slot =
            permit.listener_slot.take().or_else(|| room.listener_slots.try_take());
        if permit.listener_slot.is_none() {
            let delivered = listener.delivered();
            self.listener = None;
            return self.commit(Change::ListenerQueued { delivered }).await;
        }
        permit.slot = None;
        self.quarantine = None;
        let may_work = !node.tasks.draining.is_set();
        let due = saga.steps_due().filter(|_| may_work);
        // Only a saga that no node has is in the stored queue.
        let turn = async {
            let service = match node.catalog.service_at(saga) {
                Some(service) => Some(service.enter().await),
                None => None,
            };
            (service, room.slots.take().await)
        };
        // Another node may append to a saga that has not ended, or to a branch that has.
        let may_change = !saga.status().is_finished() || saga.start.parent.is_some();
        tokio::select! {
            biased;
            () = listener.caught_up() => return Ok(()),
            (service, slot) = turn, if may_work && saga.queued.is_some() => {
                self.permit.service = service;
                self.permit.slot = Some(slot);
            }
            () = sleep(node.clock.until(due.unwrap_or(saga.updated_at))), if due.is_some() => {}
            _ = node.lease.acquire(Some(owner)) => {}
            () = self.permit.active.saga.appended.notified() => return self.refresh(owner).await,
            () = sleep(node.settings.poll), if may_change => return self.refresh(owner).await,
        }
        self.commit(Change::Custody).await
    }

    /// Reads what others have appended.
    async fn refresh(&mut self, owner: NodeId) -> Result<(), Lost> {
        self.node.journals.refresh(&mut self.journal, |_| {}).await?;
        self.check_kept(Some(owner))?;
        self.node.waiters.publish(&self.journal);
        self.feed_listener();
        Ok(())
    }
}
