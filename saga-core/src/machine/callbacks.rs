//! Callbacks: who takes them, in which order, and what becomes of those that nobody takes.

use uuid::Uuid;

use super::{
    instance::{Instance, Woke},
    mailbox::{Callback, Delivery},
    refusal::Refusal,
};
use crate::model::{json::Json, notice::Attention};

impl Instance {
    /// What would become of this callback.
    pub fn classify_callback(&self, token: Uuid, delivery: &str) -> Delivery {
        if self.mailbox.received.contains(&(token, delivery.to_owned())) {
            Delivery::Duplicate
        } else if self.awaits(token) {
            Delivery::Accepted
        } else if self.has_issued(token) {
            Delivery::Stale
        } else {
            Delivery::Unknown
        }
    }

    pub(super) fn receive(
        &mut self,
        token: Uuid,
        delivery: &str,
        payload: &Json,
    ) -> Result<(), Refusal> {
        let delivery = delivery.to_owned();
        if !self.mailbox.received.insert((token, delivery.clone())) {
            return Err(Refusal::Illegal("the callback is a duplicate"));
        }
        let payload = payload.clone();
        if self.awaits(token) {
            self.mailbox.queue.push_back(Callback { token, delivery, payload, seen: false });
        } else {
            self.mailbox.stale += 1;
            self.raise(Attention::StaleCallback { delivery, payload });
        }
        Ok(())
    }

    pub(super) fn reject_callback(&mut self, reason: &str) -> Result<(), Refusal> {
        self.yield_attempt(None)?;
        let woke = std::mem::replace(&mut self.current_mut()?.woke, Woke::First);
        let callback = self.mailbox.queue.pop_front().filter(|_| woke == Woke::Resumed);
        let Callback { token, delivery, payload, .. } =
            callback.ok_or(Refusal::Illegal("no callback was being delivered"))?;
        // The sender may correct the payload and use the same delivery id again.
        self.mailbox.received.remove(&(token, delivery.clone()));
        let reason = reason.to_owned();
        self.raise(Attention::BadCallback { delivery, payload, reason });
        Ok(())
    }

    /// Reports the callbacks that the current step leaves behind, apart from those for `kept`.
    pub(super) fn abandon_callbacks(&mut self, kept: Option<Uuid>) {
        for callback in std::mem::take(&mut self.mailbox.queue) {
            if Some(callback.token) == kept {
                self.mailbox.queue.push_back(callback);
            } else {
                let Callback { delivery, payload, .. } = callback;
                self.raise(Attention::UnconsumedCallback { delivery, payload });
            }
        }
    }
}
