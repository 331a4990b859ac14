//! Going forward: from one step to the next.

use super::{
    instance::{Applied, Effect, Instance, Pause, PauseKind, Position, Task, Visit},
    refusal::Refusal,
};
use crate::model::{
    Name,
    entry::Then,
    graph::StepKind,
    status::{Status, StepStatus},
};

impl Instance {
    /// Makes `step` current, as a new visit with a key of its own.
    pub(super) fn enter(&mut self, step: Name) -> Result<&mut Visit, Refusal> {
        let declared = self.declared(&step)?;
        let (kind, lacks_locks) = (declared.kind, declared.lock.is_some());
        let number = match self.visits.iter_mut().find(|(name, _)| *name == step) {
            Some((_, count)) => std::mem::replace(count, *count + 1),
            None => {
                self.visits.push((step.clone(), 1));
                0
            }
        };
        self.steps_taken += 1;
        let task = if kind.is_chained() { Task::Revert } else { Task::Process };
        let visit =
            Visit { lacks_locks, ..Visit::new(step, kind, number, task, self.state, self.rules) };
        match &mut self.position {
            Position::At(previous) => **previous = visit,
            elsewhere => *elsewhere = Position::At(Box::new(visit)),
        }
        self.current_mut()
    }

    /// Finishes the current forward step.
    pub(super) fn advance(&mut self, then: &Then) -> Result<(), Refusal> {
        let visit = self.current()?;
        let step = visit.step.clone();
        let number = visit.number;
        let kind = visit.kind;
        let lacks_result = visit.is_marked;
        self.close_visit(StepStatus::Succeeded);
        self.past_pivot |= kind.is_irreversible();
        if !matches!(kind, StepKind::Query | StepKind::BestEffort) {
            self.effects.push(Effect::Step(Applied {
                step: step.clone(),
                visit: number,
                state: self.state,
                in_doubt: false,
                lacks_result,
            }));
        }
        self.leave_step(step, number, then)
    }

    /// Gives up the current step, which is best effort and so has one way on.
    pub(super) fn go_on_without_step(&mut self) -> Result<(), Refusal> {
        let Visit { step, number, .. } = self.current()?.clone();
        let next = self.declared(&step)?.next.first();
        let then = next.map_or(Then::Complete, |next| Then::Next(next.into()));
        self.close_visit(StepStatus::FailedFinal);
        self.unfinished_steps.push(step.clone());
        self.leave_step(step, number, &then)
    }

    fn leave_step(&mut self, step: Name, number: u32, then: &Then) -> Result<(), Refusal> {
        // An accepted callback goes before a cancel, unless that would cross the pivot.
        let delivers = match then {
            Then::PauseThen { next, .. } => {
                self.mailbox.has_unseen() && !self.declared(next)?.kind.is_irreversible()
            }
            _ => false,
        };
        if let Some(reason) = self.cancel.take_if(|_| !delivers) {
            return self.start_undoing(reason);
        }
        self.release_locks_after(&step);
        match then {
            Then::Fork { branches } => self.fork(step, number, *branches)?,
            Then::Complete => self.end(Status::Succeeded),
            _ => self.follow_edge(then)?,
        }
        Ok(())
    }

    /// Enters the successor that `then` names, going forward or along a chain.
    pub(super) fn follow_edge(&mut self, then: &Then) -> Result<(), Refusal> {
        match then {
            Then::Next(next) => {
                self.abandon_callbacks();
                self.enter(next.clone())?;
            }
            Then::Sleep { next, until } => {
                self.abandon_callbacks();
                let visit = self.enter(next.clone())?;
                visit.not_before = Some(*until);
                visit.sleeping = true;
            }
            Then::PauseThen { next, until } => {
                let token = self.token(self.current()?);
                self.retain_callbacks(|callback| {
                    callback.token == token
                        && callback.to.as_ref().is_none_or(|to| to.step == *next)
                });
                let visit = self.enter(next.clone())?;
                visit.pause = Some(Pause { until: *until, kind: PauseKind::Inherited });
                visit.inherited = Some(token);
            }
            _ => return Err(Refusal::Illegal("that way out names no step")),
        }
        Ok(())
    }
}
