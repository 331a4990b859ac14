//! Cancels, retries, and a person's hold with its exits.

use serde::Serialize;

use super::{
    Graphs,
    instance::{Effect, Hold, Instance, Position, Task, Woke},
    refusal::Refusal,
    schedule::Waiting,
};
use crate::model::{
    Name,
    entry::{Action, Change, Then},
    failure::Cause,
    graph::{END, InDoubt, StepKind},
    notice::Attention,
    status::Status,
    time::Timestamp,
};

/// Something that an operator can do to a saga.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActionKind {
    /// Turn the saga back.
    Cancel,
    /// Try the current step, or the parked listener, again now.
    Retry,
    /// Take the hold.
    Hold,
    /// Give the hold back, changing nothing.
    Release,
    /// Say that the current step happened.
    MarkApplied,
    /// Say that the current step did not happen.
    MarkNotApplied,
    /// Say that the current compensation was done by hand.
    MarkUndone,
    /// Close the saga where it stands.
    Resolve,
    /// Record a mismatch. Only a reconciliation does this.
    Flag,
    /// Clear a mismatch, and the callbacks that no step took.
    Dismiss,
    /// Send the waiting step a callback.
    Resume,
}

/// An action, with the saga as it would leave it or why it is refused.
pub(crate) type TriedAction = (ActionKind, Result<Instance, Refusal>);

impl Action {
    pub(crate) fn kind(&self) -> ActionKind {
        match self {
            Self::Cancel => ActionKind::Cancel,
            Self::Retry => ActionKind::Retry,
            Self::Hold { .. } => ActionKind::Hold,
            Self::Release => ActionKind::Release,
            Self::MarkApplied { .. } => ActionKind::MarkApplied,
            Self::MarkNotApplied => ActionKind::MarkNotApplied,
            Self::MarkUndone { .. } => ActionKind::MarkUndone,
            Self::Resolve { .. } => ActionKind::Resolve,
            Self::Flag => ActionKind::Flag,
            Self::Dismiss => ActionKind::Dismiss,
        }
    }
}

impl Instance {
    pub(super) fn operate(
        &mut self,
        action: &Action,
        by: &str,
        reason: &str,
        token: Option<&str>,
    ) -> Result<(), Refusal> {
        match action {
            Action::Flag => return self.flag(reason),
            Action::Dismiss => return self.dismiss(),
            _ if self.status().is_finished() && *action != Action::Retry => {
                return Err(Refusal::Finished(self.status()));
            }
            Action::Cancel => return self.request_cancel(reason),
            Action::Hold { take_over } => return self.take_hold(by, token, *take_over),
            Action::Retry if token.is_none() && self.hold.is_none() => return self.retry(false),
            _ => self.leave_hold(token)?,
        }
        match action {
            Action::Cancel
            | Action::Hold { .. }
            | Action::Flag
            | Action::Dismiss
            | Action::Release => Ok(()),
            Action::Retry => self.retry(true),
            Action::MarkApplied { next } => self.mark_applied(next.as_ref()),
            Action::MarkNotApplied => self.mark_not_applied(),
            Action::MarkUndone { next } => self.mark_undone(next.as_ref()),
            Action::Resolve { .. } => self.resolve(),
        }
    }

    /// The newest mismatch, unless it has been dismissed.
    pub fn mismatch(&self) -> Option<&str> {
        self.mismatches[self.dismissed..].last().map(String::as_str)
    }

    fn flag(&mut self, mismatch: &str) -> Result<(), Refusal> {
        if !self.status().is_finished() {
            return Err(Refusal::Illegal("only a finished saga is reconciled"));
        }
        self.mismatches.push(mismatch.to_owned());
        self.raise(Attention::Mismatch(mismatch.to_owned()));
        Ok(())
    }

    fn dismiss(&mut self) -> Result<(), Refusal> {
        if std::mem::take(&mut self.mailbox.unanswered).is_empty() {
            self.mismatch().ok_or(Refusal::NothingToDismiss)?;
        }
        self.dismissed = self.mismatches.len();
        Ok(())
    }

    fn request_cancel(&mut self, reason: &str) -> Result<(), Refusal> {
        if self.start.parent.is_some() {
            return Err(Refusal::Branch);
        }
        if self.cannot_go_back() && !self.waits_before_pivot() {
            return Err(Refusal::PastPivot);
        }
        if self.failure.is_none() {
            let why = self.failure_here(Cause::Cancelled, reason);
            self.cancel.get_or_insert(why);
            self.stop = None;
        }
        Ok(())
    }

    fn take_hold(&mut self, by: &str, token: Option<&str>, take_over: bool) -> Result<(), Refusal> {
        let token = token.ok_or(Refusal::Illegal("a hold needs a token"))?;
        match &self.hold {
            _ if self.running => return Err(Refusal::Running),
            Some(hold) if !take_over => return Err(Refusal::Held { by: hold.by.clone() }),
            _ => self.hold = Some(Hold { by: by.to_owned(), token: token.to_owned() }),
        }
        Ok(())
    }

    fn leave_hold(&mut self, token: Option<&str>) -> Result<(), Refusal> {
        let hold = self.hold.take().ok_or(Refusal::NotHeld)?;
        if Some(hold.token.as_str()) == token { Ok(()) } else { Err(Refusal::Held { by: hold.by }) }
    }

    fn retry(&mut self, was_held: bool) -> Result<(), Refusal> {
        let listener_failing = self.notices.failures > 0;
        self.notices.reset_failures();
        let backing_off = matches!(self.waiting(), Some(Waiting::Retry { .. }));
        if self.stop.is_none() && !backing_off {
            return (was_held || listener_failing).then_some(()).ok_or(Refusal::NothingToRetry);
        }
        if let Some(visit) = self.visit()
            && visit.task == Task::Confirm
            && self.declared(&visit.step)?.in_doubt == Some(InDoubt::Manual)
        {
            let refusal = Refusal::NeedsVerdict { step: visit.step.to_string() };
            return listener_failing.then_some(()).ok_or(refusal);
        }
        if let Some(visit) = self.visit().filter(|visit| visit.key_expired && !was_held) {
            let refusal = Refusal::KeyExpired { step: visit.step.to_string() };
            return listener_failing.then_some(()).ok_or(refusal);
        }
        self.stop = None;
        self.recoveries = 0;
        if let Position::At(visit) = &mut self.position {
            visit.reset_budget();
            // The person has been told, and has found that the step is safe to send again.
            if std::mem::take(&mut visit.key_expired) {
                visit.key_sent_at = None;
            }
        }
        Ok(())
    }

    fn mark_applied(&mut self, next: Option<&Name>) -> Result<(), Refusal> {
        self.check_lock_for_later_steps()?;
        match self.visit().map(|visit| (visit.task, visit.kind)) {
            Some((Task::Confirm, StepKind::Command)) => self.mark(&Then::Applied),
            Some((Task::Process | Task::Confirm, _)) => self.mark(&self.way_on(next)?),
            _ => Err(Refusal::WrongMark { mark: "applied" }),
        }
    }

    fn mark_not_applied(&mut self) -> Result<(), Refusal> {
        if self.visit().is_some_and(|visit| visit.kind == StepKind::BestEffort) {
            self.check_lock_for_later_steps()?;
        }
        match self.visit() {
            Some(visit) if visit.task != Task::Revert && visit.kind != StepKind::Retriable => {
                self.mark(&Then::NotApplied)
            }
            _ => Err(Refusal::WrongMark { mark: "not applied" }),
        }
    }

    fn check_lock_for_later_steps(&self) -> Result<(), Refusal> {
        let step = self.lacks_lock_for_later_steps();
        step.map_or(Ok(()), |step| Err(Refusal::LacksLock { step: step.to_string() }))
    }

    fn mark_undone(&mut self, next: Option<&Name>) -> Result<(), Refusal> {
        match self.visit().map(|visit| (visit.task, visit.kind)) {
            Some((Task::Revert, StepKind::Command)) => self.mark(&Then::Complete),
            Some((Task::Revert, _)) => self.mark(&self.way_on(next)?),
            _ => Err(Refusal::WrongMark { mark: "undone" }),
        }
    }

    fn mark(&mut self, then: &Then) -> Result<(), Refusal> {
        // A callback may have come since the person looked, and may contradict the mark.
        let unread = self.mailbox.first().is_some_and(|callback| !callback.seen);
        if unread && self.current()?.task != Task::Confirm {
            return Err(Refusal::UnreadCallback { step: self.current()?.step.to_string() });
        }
        self.stop = None;
        self.recoveries = 0;
        // No attempt answered the queued callback, so it must not count as consumed.
        let visit = self.current_mut()?;
        visit.woke = Woke::First;
        visit.is_marked = true;
        self.succeed(None, then)
    }

    /// The ways on from the current step, for a person who finishes it by hand.
    pub fn choices(&self) -> Vec<String> {
        let settled_here = |task, kind| task != Task::Process && kind == StepKind::Command;
        let visit = self.visit().filter(|visit| !settled_here(visit.task, visit.kind));
        let step = visit.and_then(|visit| self.graph.step(&visit.step));
        let ways = step.map(|step| step.next.iter().cloned().chain(step.ends.then(|| END.into())));
        ways.into_iter().flatten().collect()
    }

    fn way_on(&self, next: Option<&Name>) -> Result<Then, Refusal> {
        let choices = self.choices();
        let chosen = match next {
            Some(next) => choices.iter().find(|choice| choice.eq_ignore_ascii_case(next.trim())),
            None => choices.first().filter(|_| choices.len() == 1),
        };
        match chosen {
            Some(chosen) if chosen == END => Ok(Then::Complete),
            Some(chosen) => Ok(Then::Next(chosen.into())),
            None => Err(Refusal::ChooseNext { step: self.current()?.step.to_string(), choices }),
        }
    }

    fn resolve(&mut self) -> Result<(), Refusal> {
        let undoing_branches = matches!(self.position, Position::Unforking(_));
        if undoing_branches || self.forks.iter().any(|fork| fork.awaited() > 0) {
            return Err(Refusal::BranchesUnfinished);
        }
        self.give_up_step();
        self.failure = self.failure.take().or(self.stop.take());
        self.end(Status::Resolved);
        Ok(())
    }

    /// The steps whose effects would stay in place if the saga were resolved now, oldest first.
    pub fn standing_effects(&self) -> Vec<Name> {
        let reverted = self.visit().is_some_and(|visit| visit.kind == StepKind::RevertAfter);
        let effects = &self.effects[..self.effects.len().saturating_sub(reverted.into())];
        let names = effects.iter().map(|effect| match effect {
            Effect::Step(applied) => applied.step.clone(),
            Effect::Fork(fork) => format!("branches of {}", self.forks[*fork].step).into(),
        });
        let doubtful = self.visit().filter(|visit| {
            let has_effect = !matches!(visit.kind, StepKind::Query | StepKind::BestEffort);
            self.failure.is_none() && has_effect && visit.may_have_happened()
        });
        names.chain(doubtful.map(|visit| visit.step.clone())).collect()
    }

    /// The actions that the rules allow now, given the token of whoever holds the saga.
    pub fn legal_actions(&self, graphs: &Graphs) -> Vec<ActionKind> {
        self.try_actions(self.updated_at, graphs)
            .filter(|(_, after)| after.is_ok())
            .map(|(kind, _)| kind)
            .collect()
    }

    /// Tries each action on a copy. A mark takes the first way on.
    pub fn try_actions(
        &self,
        now: Timestamp,
        graphs: &Graphs,
    ) -> impl Iterator<Item = TriedAction> {
        let next = self.choices().first().map(Name::from);
        let candidates = [
            Action::Cancel,
            Action::Retry,
            Action::Hold { take_over: false },
            Action::Release,
            Action::MarkApplied { next: next.clone() },
            Action::MarkNotApplied,
            Action::MarkUndone { next },
            Action::Resolve { abandoned: Vec::new() },
            Action::Dismiss,
        ];
        let is_idle = |action: &Action| *action == Action::Cancel && self.is_turning_back();
        candidates.into_iter().filter(move |action| !is_idle(action)).map(move |action| {
            let token = match action {
                Action::Hold { .. } => Some(String::new()),
                _ => self.hold.as_ref().map(|hold| hold.token.clone()),
            };
            let (kind, (by, reason, request)) = (action.kind(), Default::default());
            (
                kind,
                self.after(&Change::Operated { by, reason, token, action, request }, now, graphs),
            )
        })
    }

    /// The saga as `change` would leave it, with the messages that it would send.
    pub fn after(&self, change: &Change, now: Timestamp, graphs: &Graphs) -> Result<Self, Refusal> {
        let mut after = self.clone();
        after.apply(change, now.max(self.updated_at), false, graphs)?;
        after.apply_custody(None)?;
        Ok(after)
    }

    /// Whether a cancel would change nothing.
    pub fn is_turning_back(&self) -> bool {
        let asked = self.cancel.is_some() && self.stop.is_none();
        asked || (self.failure.is_some() && self.status() != Status::Resolved)
    }
}
