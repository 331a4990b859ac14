//! What a driver does while its listener lags or fails.

use tokio::time::sleep;

use super::state::{Driver, Lost, POSTPONEMENT};
use crate::model::{entry::Change, ids::NodeId};

impl Driver<'_> {
    /// With an `error`, the listener failed. Without, this node has no room to wait for it.
    pub(super) async fn delay_listener(
        &mut self,
        delivered: u32,
        error: Option<String>,
    ) -> Result<(), Lost> {
        self.listener = None;
        let notices = &self.journal.instance.notices;
        let failures = if delivered == notices.delivered() { notices.failures + 1 } else { 1 };
        let delay = match &error {
            Some(_) => self.node.settings.listener_retry.delay_after(failures),
            None => Some(POSTPONEMENT),
        };
        let until = delay.map(|delay| self.node.clock.now() + delay);
        self.commit(Change::ListenerDelayed { delivered, error, until }).await
    }

    /// Waits for the listener to catch up. The saga must still wake for callbacks and timers.
    pub(super) async fn await_listener(&mut self, owner: NodeId) -> Result<(), Lost> {
        let node = self.node;
        let saga = &self.journal.instance;
        let listener = match &self.listener {
            Some(listener) if listener.delivered() < saga.notices.issued() => listener,
            _ => return self.commit(Change::Custody).await,
        };
        if self.listener_slot.is_none() {
            self.listener_slot = node.admission.try_listener_slot();
            if self.listener_slot.is_none() {
                return self.delay_listener(listener.delivered(), None).await;
            }
        }
        self.permit.slot = None;
        self.quarantine = None;
        let due = if node.tasks.draining.is_set() { None } else { saga.steps_due() };
        let slot_when_due = async {
            sleep(node.clock.until(due?)).await;
            Some(node.admission.slot().await)
        };
        // Another node may append to a saga that has not ended, or to a branch that has.
        let may_change = !saga.status().is_finished() || saga.start.parent.is_some();
        tokio::select! {
            biased;
            () = listener.caught_up() => return Ok(()),
            Some(slot) = slot_when_due => {
                self.permit.slot = Some(slot);
                self.listener_slot = None;
            }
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
