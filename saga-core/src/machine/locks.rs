//! A step's locks: asked for when the step is due, and kept until a later step or the saga ends.
//!
//! A saga has at most one set of locks, which the graph check sees to. The store decides who gets a
//! name, so these rules only follow what the journal says.

use serde::{Deserialize, Serialize};

use super::{
    instance::{Instance, Position},
    queueing::Joined,
    refusal::Refusal,
};
use crate::model::{Name, graph::GraphLock};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Locks {
    /// Sorted.
    pub names: Vec<Name>,
    pub declared: GraphLock,
    /// Otherwise the saga waits for them.
    pub are_held: bool,
    /// When they were asked for or, once they are held, granted.
    pub joined: Joined,
}

impl Instance {
    /// Whether the current step is due, and has yet to say which locks it needs.
    pub fn wants_locks(&self) -> bool {
        self.lacks_locks()
            && self.locks.is_none()
            && self.due_signal().is_none()
            && self.is_attempt_due()
    }

    pub(super) fn lacks_locks(&self) -> bool {
        self.visit().is_some_and(|visit| visit.lacks_locks)
    }

    /// The current step, if those after it rely on a lock that it has not got.
    pub(super) fn lacks_lock_for_later_steps(&self) -> Option<&Name> {
        let step = &self.visit().filter(|visit| visit.lacks_locks)?.step;
        let declared = self.graph.step(step)?;
        let is_for_itself = declared.lock.as_ref()?.until.as_deref() == Some(step.as_str());
        (!is_for_itself && !declared.next.is_empty()).then_some(step)
    }

    pub fn awaited_locks(&self) -> Option<&Locks> {
        self.locks.as_deref().filter(|locks| !locks.are_held)
    }

    pub(super) fn request_locks(&mut self, names: &[Name], granted: bool) -> Result<(), Refusal> {
        let declared = self.declared(&self.current()?.step)?.lock.clone();
        let declared = declared.filter(|_| self.wants_locks());
        let declared = declared.ok_or(Refusal::Illegal("the step wants no lock"))?;
        let locks = Locks { names: names.to_vec(), declared, are_held: false, joined: self.join() };
        self.locks = Some(Box::new(locks));
        if granted { self.grant_locks() } else { Ok(()) }
    }

    pub(super) fn grant_locks(&mut self) -> Result<(), Refusal> {
        let joined = self.join();
        let awaited = self.locks.as_mut().filter(|locks| !locks.are_held);
        let locks = awaited.ok_or(Refusal::Illegal("the saga waits for no lock"))?;
        locks.are_held = true;
        locks.joined = joined;
        self.current_mut()?.lacks_locks = false;
        Ok(())
    }

    /// Call it when `step` has finished, and the saga goes on.
    pub(super) fn release_locks_after(&mut self, step: &str) {
        self.locks.take_if(|locks| locks.declared.until.as_deref() == Some(step));
    }

    /// A signal has changed the state, and with it perhaps the names that the step needs.
    pub(super) fn ask_for_locks_again(&mut self) {
        let takes_locks = |step: &Name| self.graph.step(step).is_some_and(|it| it.lock.is_some());
        let is_untried = self.visit().is_some_and(|it| it.is_untried() && takes_locks(&it.step));
        if let (true, Position::At(visit)) = (is_untried, &mut self.position) {
            visit.lacks_locks = true;
            self.locks = None;
        }
    }

    /// A saga that could not use its locks now must not keep those behind it waiting.
    pub(super) fn withdraw_stale_lock_request(&mut self) {
        if self.awaited_locks().is_some() && !(self.lacks_locks() && self.is_attempt_due()) {
            self.locks = None;
        }
    }
}
