//! Callbacks: who takes them, in which order, and what becomes of those that nobody takes.

use super::{
    instance::{Instance, Task, Visit, Woke},
    mailbox::{Delivery, Queued},
    refusal::Refusal,
    routing::Route,
};
use crate::model::{callback::Callback, entry::BranchMessage, notice::Attention, rules::Rules};

impl Instance {
    pub(super) fn receive(&mut self, callback: &Callback) -> Result<(), Refusal> {
        let route = self.route(callback);
        if route == Route::Here(Delivery::Duplicate) {
            return Err(Refusal::Illegal("the callback is a duplicate"));
        }
        // A repeat may come by business key, whichever way the first came.
        self.mailbox
            .received
            .extend(callback.known_under().map(|token| (token, callback.delivery.clone())));
        match route {
            Route::Here(Delivery::Accepted) if !callback.by_step => {
                self.mailbox.queue.push_back(Queued { callback: callback.clone(), seen: false });
            }
            Route::Here(Delivery::Accepted | Delivery::Kept) | Route::Branch(_) => {
                self.mailbox.early.push(callback.clone());
            }
            Route::Here(_) | Route::SeveralBranches => {
                self.mailbox.stale += 1;
                self.leave_unanswered(callback, "came while its step was not waiting");
                let Callback { delivery, payload, .. } = callback.clone();
                self.raise(Attention::StaleCallback { delivery, payload });
            }
        }
        Ok(())
    }

    /// Hands each kept callback to its step or its branch, once that is there.
    pub(super) fn pass_on_early_callbacks(&mut self) {
        for mut callback in std::mem::take(&mut self.mailbox.early) {
            // A step in doubt may be what the callback answers, so no cancel or mark may pass it.
            let is_answer = |visit: &&Visit| {
                callback.branch.is_empty()
                    && callback.to == Some(visit.receiver())
                    && visit.task != Task::Confirm
                    && (visit.pause.is_some() || visit.may_have_happened())
            };
            match (self.route_by_step(&callback), self.visit().filter(is_answer)) {
                (Route::Here(Delivery::Accepted | Delivery::Kept), Some(visit)) => {
                    callback.token = visit.inherited.unwrap_or_else(|| self.token(visit));
                    self.mailbox.received.insert((callback.token, callback.delivery.clone()));
                    self.mailbox.queue.push_back(Queued { callback, seen: false });
                }
                (Route::Here(Delivery::Kept), _) => self.mailbox.early.push(callback),
                (Route::Branch(branch), _) => {
                    callback.branch.remove(0);
                    self.outgoing.push((branch, BranchMessage::Callback(callback.into())));
                }
                _ => self.abandon(callback),
            }
        }
    }

    pub(super) fn reject_callback(&mut self, reason: &str) -> Result<(), Refusal> {
        self.yield_attempt(None)?;
        let woke = std::mem::replace(&mut self.current_mut()?.woke, Woke::First);
        let queued = self.mailbox.queue.pop_front().filter(|_| woke == Woke::Resumed);
        let callback = queued.ok_or(Refusal::Illegal("no callback was being delivered"))?.callback;
        // The sender may correct the payload and use the same delivery id again.
        for token in callback.known_under() {
            self.mailbox.received.remove(&(token, callback.delivery.clone()));
        }
        self.leave_unanswered(&callback, "does not have its step's type");
        let Callback { delivery, payload, .. } = callback;
        self.raise(Attention::BadCallback { delivery, payload, reason: reason.to_owned() });
        Ok(())
    }

    /// While an attempt runs, a callback may name the step that a `pause_then` would lead to. A step
    /// that stays paused must not get that.
    pub(super) fn abandon_callbacks_for_successors(&mut self) {
        let waiting = self.visit().filter(|visit| visit.pause.is_some() && !self.running);
        if let Some(receiver) = waiting.map(Visit::receiver) {
            self.retain_callbacks(|callback| callback.to.as_ref().is_none_or(|to| *to == receiver));
        }
    }

    /// Reports every callback that the current step leaves behind.
    pub(super) fn abandon_callbacks(&mut self) {
        self.retain_callbacks(|_| false);
    }

    /// Reports the queued callbacks that are not to be kept.
    pub(super) fn retain_callbacks(&mut self, keep: impl Fn(&Callback) -> bool) {
        for queued in std::mem::take(&mut self.mailbox.queue) {
            if keep(&queued.callback) {
                self.mailbox.queue.push_back(queued);
            } else {
                self.abandon(queued.callback);
            }
        }
    }

    fn abandon(&mut self, callback: Callback) {
        self.leave_unanswered(&callback, "was taken by no step");
        let Callback { delivery, payload, .. } = callback;
        self.raise(Attention::UnconsumedCallback { delivery, payload });
    }

    fn leave_unanswered(&mut self, callback: &Callback, fate: &str) {
        if !callback.harmless && self.rules >= Rules::UNANSWERED_CALLBACKS {
            let step = callback.to.as_ref().map(|to| format!(" for `{}`", to.qualified()));
            let (id, step) = (&callback.delivery, step.unwrap_or_default());
            self.mailbox.unanswered.push(format!("the callback {id}{step} {fate}"));
        }
    }
}
