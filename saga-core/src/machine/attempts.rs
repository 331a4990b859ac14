//! How an attempt starts, and what its end means, in either direction.

use super::{
    instance::{Instance, Pause, PauseKind, Task, Woke},
    refusal::Refusal,
};
use crate::model::{
    entry::{Declined, Left, Then},
    event::StoredEvent,
    failure::{Cause, Details, Failure},
    graph::{InDoubt, StepKind},
    notice::{NoticeBody, StepNotice},
    time::Timestamp,
};

impl Instance {
    pub(super) fn start_attempt(&mut self) -> Result<(), Refusal> {
        if !self.can_attempt() {
            return Err(Refusal::Illegal("no attempt is due"));
        }
        let has_callback = self.mailbox.first().is_some();
        let now = self.updated_at;
        let visit = self.current_mut()?;
        visit.attempts += 1;
        visit.attempted_at = now;
        visit.not_before = None;
        visit.sleeping = false;
        visit.woke = match visit.pause {
            None => Woke::First,
            Some(_) if has_callback => Woke::Resumed,
            Some(_) => Woke::TimedOut,
        };
        self.running = true;
        Ok(())
    }

    pub(super) fn yield_attempt(&mut self, until: Option<Timestamp>) -> Result<(), Refusal> {
        if !std::mem::take(&mut self.running) {
            return Err(Refusal::Illegal("no attempt was announced"));
        }
        let visit = self.current_mut()?;
        visit.attempts -= 1;
        visit.not_before = until;
        Ok(())
    }

    pub(super) fn decline(&mut self, why: &Declined) -> Result<(), Refusal> {
        self.declined = Some(why.clone());
        if self.running { self.yield_attempt(None) } else { Ok(()) }
    }

    pub(super) fn leave_for_key(&mut self, leaves: Option<Left>) -> Result<(), Refusal> {
        // No process has died.
        let recoveries = self.recoveries;
        self.recover(false)?;
        self.recoveries = recoveries;
        self.declined = Some(Declined::NoKey);
        // While a node has the saga, its place is not stored.
        if self.owner.take().is_some() {
            self.queued = None;
        }
        match leaves {
            Some(Left::Attempt(seq)) => _ = self.queued.take_if(|it| it.joined.seq == seq),
            Some(Left::Listener(seq)) => _ = self.notices.queued.take_if(|it| it.seq == seq),
            None => {}
        }
        Ok(())
    }

    pub(super) fn park(&mut self, reason: &str) -> Result<(), Refusal> {
        if self.running {
            self.yield_attempt(None)?;
        }
        if !self.status().is_finished() {
            self.stop_for_person(self.failure_here(Cause::Manual, reason));
        }
        Ok(())
    }

    pub(super) fn recover(&mut self, park: bool) -> Result<(), Refusal> {
        if !std::mem::take(&mut self.running) {
            return Ok(());
        }
        self.recoveries += 1;
        let visit = self.current_mut()?;
        visit.doubt_last_attempt();
        visit.last_unknown = true;
        if park {
            let crashes = self.recoveries;
            self.park(&format!("the process died {crashes} times in a row during this step"))?;
        }
        Ok(())
    }

    pub(super) fn end_attempt(&mut self, step: &str, hints: &Details) -> Result<(), Refusal> {
        if !std::mem::take(&mut self.running) || self.current()?.step != *step {
            return Err(Refusal::Illegal("that step has no running attempt"));
        }
        self.recoveries = 0;
        self.hints.extend(hints.iter().map(|(key, value)| (key.clone(), value.clone())));
        Ok(())
    }

    /// Takes a way out of the current visit, for an attempt or for a person's mark.
    pub(super) fn succeed(
        &mut self,
        event: Option<&StoredEvent>,
        then: &Then,
    ) -> Result<(), Refusal> {
        self.check_way_out(then)?;
        let visit = self.current_mut()?;
        let task = visit.task;
        let woke = std::mem::replace(&mut visit.woke, Woke::First);
        let body = StepNotice {
            step: visit.step.clone(),
            visit: visit.number,
            event: event.cloned(),
            paused: matches!(then, Then::Pause { .. } | Then::PauseThenComplete { .. }),
        };
        if woke == Woke::Resumed {
            self.mailbox.consume();
        }
        match task {
            Task::Revert => self.notify(NoticeBody::StepReverted(body)),
            Task::Process | Task::Confirm if *then == Then::NotApplied => {}
            Task::Process | Task::Confirm => self.notify(NoticeBody::StepProcessed(body)),
        }
        match (then, task) {
            (Then::Pause { until }, _) => self.pause(*until, PauseKind::Own),
            (Then::PauseThenComplete { until }, _) => self.pause(*until, PauseKind::Completing),
            (Then::NotApplied, _) => self.skip_unapplied(),
            (Then::Applied, _) => self.undo_confirmed(),
            (_, Task::Revert) => self.advance_undo(then),
            (_, Task::Process | Task::Confirm) => self.advance(then),
        }
    }

    /// The compiler checks these rules for executors. This checks them for a stored journal.
    fn check_way_out(&self, then: &Then) -> Result<(), Refusal> {
        let visit = self.current()?;
        let step = self.declared(&visit.step)?;
        let reverts = visit.task == Task::Revert && step.kind == StepKind::Command;
        let confirms = visit.task == Task::Confirm;
        let moves_on = !reverts && (!confirms || step.kind == StepKind::Pivot);
        let leads_to = |next: &str| moves_on && step.next.iter().any(|edge| edge == next);
        let legal = match then {
            Then::Next(next) | Then::PauseThen { next, .. } | Then::Sleep { next, .. } => {
                leads_to(next)
            }
            Then::Complete => reverts || (moves_on && step.ends),
            Then::Pause { .. } if reverts => step.revert_resumes,
            Then::Pause { .. } => !confirms && step.resumes,
            Then::PauseThenComplete { .. } => step.kind.is_chained() && step.ends,
            Then::Fork { .. } => moves_on && step.fork.is_some(),
            Then::Applied => confirms && step.kind == StepKind::Command,
            Then::NotApplied => visit.task != Task::Revert && step.kind != StepKind::Retriable,
        };
        legal.then_some(()).ok_or(Refusal::Illegal("the step did not declare that way out"))
    }

    fn pause(&mut self, until: Option<Timestamp>, kind: PauseKind) -> Result<(), Refusal> {
        let visit = self.current_mut()?;
        visit.pause = Some(Pause { until, kind });
        visit.attempts = 0;
        visit.last_unknown = false;
        visit.last_failure = None;
        visit.key_sent_at = None;
        visit.reset_budget();
        Ok(())
    }

    pub(super) fn fail(
        &mut self,
        failure: &Failure,
        retry_at: Option<Timestamp>,
        is_excused: bool,
    ) -> Result<(), Refusal> {
        let cause = failure.cause();
        let needs_person = matches!(cause, Cause::Manual | Cause::Unstorable);
        let visit = self.current_mut()?;
        let woke = std::mem::replace(&mut visit.woke, Woke::First);
        if is_excused {
            visit.failing_since = None;
        } else {
            visit.failures += 1;
            visit.failing_since.get_or_insert(visit.attempted_at);
        }
        visit.last_failure = Some(failure.clone());
        visit.last_unknown = cause.leaves_doubt();
        if cause.leaves_doubt() || needs_person {
            visit.doubt_last_attempt();
        }
        visit.applied |= cause == Cause::Unstorable && visit.task == Task::Process;
        visit.not_before = retry_at;
        if woke == Woke::Resumed && cause == Cause::Fatal {
            // A decline: the callback is answered, and the pause leaves no doubt.
            visit.pause = None;
            self.mailbox.consume();
        } else if woke == Woke::Resumed {
            self.mailbox.mark_seen();
        }
        self.abandon_callbacks_for_successors();
        // A callback that came in during the time-out's attempt goes before the time-out.
        let overtaken = woke == Woke::TimedOut && self.mailbox.has_unseen();
        if needs_person {
            self.stop_for_person(failure.clone());
        } else if cause == Cause::Panicked || (retry_at.is_none() && !overtaken) {
            self.give_up(failure.clone())?;
        }
        Ok(())
    }

    /// Sending the key again could repeat the effect, so only `confirm` or a person can go on.
    pub(super) fn expire_key(&mut self) -> Result<(), Refusal> {
        self.yield_attempt(None)?;
        let why = "its result is unknown, and the participant may have forgotten its key";
        let visit = self.current()?;
        let can_confirm = self.declared(&visit.step)?.in_doubt == Some(InDoubt::Confirm);
        if (can_confirm || visit.kind == StepKind::BestEffort) && visit.task == Task::Process {
            return self.give_up(self.failure_here(Cause::Unknown, why));
        }
        self.current_mut()?.key_expired = true;
        let advice = "ask the participant, then take the hold and mark the step or retry it";
        self.stop_for_person(self.failure_here(Cause::Unknown, format!("{why}: {advice}")));
        Ok(())
    }

    fn give_up(&mut self, failure: Failure) -> Result<(), Refusal> {
        let visit = self.current()?;
        let policy = self.declared(&visit.step)?.in_doubt;
        match (visit.task, visit.kind) {
            (Task::Process, StepKind::Query | StepKind::Command) => self.turn_back(failure)?,
            (Task::Process, StepKind::BestEffort) => self.go_on_without_step()?,
            (Task::Process, StepKind::Pivot) if !visit.may_have_happened() => {
                self.turn_back(failure)?;
            }
            (Task::Process, StepKind::Pivot) if policy == Some(InDoubt::Confirm) => {
                self.abandon_callbacks();
                let visit = self.current_mut()?;
                visit.task = Task::Confirm;
                visit.gave_up = Some(failure);
                visit.pause = None;
                visit.attempts = 0;
                visit.in_doubt = true;
                visit.reset_budget();
            }
            _ => self.stop_for_person(failure),
        }
        Ok(())
    }
}
