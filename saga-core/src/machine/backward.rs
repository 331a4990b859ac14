//! Going back: finished commands are undone newest first, each as before chain, `revert`, after chain.

use super::{
    instance::{Applied, Effect, Instance, Position, Task, Visit},
    refusal::Refusal,
};
use crate::model::{
    entry::Then,
    failure::{Cause, Failure},
    graph::{InDoubt, StepKind},
    notice::NoticeBody,
    rules::Rules,
    status::StepStatus,
};

impl Instance {
    /// Gives up the current forward step, which counts as an effect if it may have happened.
    pub(super) fn turn_back(&mut self, failure: Failure) -> Result<(), Refusal> {
        self.give_up_step();
        if let Some(visit) = self.visit() {
            let begun = visit.attempts > 0 || visit.may_have_happened();
            if visit.kind == StepKind::Command && visit.may_have_happened() {
                // `confirm` can fetch what the step wrote, if that could not be stored.
                let confirms = self.rules >= Rules::CONFIRMS_LOST_RESULTS
                    && self.declared(&visit.step)?.in_doubt == Some(InDoubt::Confirm);
                self.effects.push(Effect::Step(Applied {
                    step: visit.step.clone(),
                    visit: visit.number,
                    state: self.state,
                    in_doubt: !visit.applied || confirms,
                    lacks_result: visit.applied,
                }));
            }
            self.close_visit(if begun { StepStatus::FailedFinal } else { StepStatus::Pending });
        }
        self.start_undoing(failure)
    }

    pub(super) fn start_undoing(&mut self, failure: Failure) -> Result<(), Refusal> {
        self.cancel = None;
        self.hints.extend(failure.details.clone());
        self.notify(NoticeBody::ProcessFailed(failure.clone()));
        self.failure = Some(failure);
        self.undo_newest()
    }

    pub(super) fn undo_newest(&mut self) -> Result<(), Refusal> {
        self.abandon_callbacks();
        self.steps_taken = 0;
        let applied = match self.effects.last() {
            Some(Effect::Step(applied)) => applied,
            Some(&Effect::Fork(fork)) => return self.undo_branches(fork),
            None => {
                self.end_undone();
                return Ok(());
            }
        };
        let step = self.declared(&applied.step)?;
        match (step.in_doubt.filter(|_| applied.in_doubt), &step.revert_before) {
            (Some(InDoubt::Confirm), _) => self.revisit(Task::Confirm)?,
            (Some(InDoubt::Manual), _) => {
                self.revisit(Task::Confirm)?;
                let question = "it may or may not have happened: mark it applied or not applied";
                self.stop_for_person(self.failure_here(Cause::Manual, question));
            }
            (_, Some(first)) => drop(self.enter(first.as_str().into())?),
            (_, None) => self.revisit(Task::Revert)?,
        }
        Ok(())
    }

    /// Returns to the visit of the command that is being undone.
    fn revisit(&mut self, task: Task) -> Result<(), Refusal> {
        let applied = self.undoing().ok_or(Refusal::Illegal("no command is being undone"))?;
        let visit = Visit::new(
            applied.step.clone(),
            StepKind::Command,
            applied.visit,
            task,
            self.state,
            self.rules,
        );
        self.position = Position::At(Box::new(visit));
        Ok(())
    }

    /// Finishes the current `revert` or chained step.
    pub(super) fn advance_undo(&mut self, then: &Then) -> Result<(), Refusal> {
        let visit = self.current()?;
        let kind = visit.kind;
        let after = self.declared(&visit.step)?.revert_after.clone();
        let chained = kind.is_chained();
        self.close_visit(if chained { StepStatus::Succeeded } else { StepStatus::Compensated });
        if *then != Then::Complete {
            return self.follow_edge(then);
        }
        self.abandon_callbacks();
        match (kind, after) {
            (StepKind::RevertBefore, _) => self.revisit(Task::Revert),
            (StepKind::Command, Some(first)) => self.enter(first.into()).map(drop),
            _ => {
                self.effects.pop();
                self.undo_newest()
            }
        }
    }

    /// The command in doubt did happen.
    pub(super) fn undo_confirmed(&mut self) -> Result<(), Refusal> {
        self.close_visit(StepStatus::Succeeded);
        let is_marked = self.current()?.is_marked;
        if let Some(Effect::Step(applied)) = self.effects.last_mut() {
            applied.in_doubt = false;
            applied.lacks_result = is_marked;
            applied.state = self.state;
        }
        self.undo_newest()
    }

    /// The current step did not happen, so the saga goes back or, past a best-effort one, on.
    pub(super) fn skip_unapplied(&mut self) -> Result<(), Refusal> {
        if self.current()?.kind == StepKind::BestEffort {
            return self.go_on_without_step();
        }
        self.close_visit(StepStatus::FailedFinal);
        self.give_up_step();
        if self.failure.is_some() {
            self.effects.pop();
            return self.undo_newest();
        }
        let visit = self.current()?;
        let failure = visit.gave_up.clone().or_else(|| visit.last_failure.clone());
        let marked = || self.failure_here(Cause::Manual, "a person marked it as not applied");
        self.start_undoing(failure.unwrap_or_else(marked))
    }
}
