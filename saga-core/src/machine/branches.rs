//! Forks: starting branches, joining them and undoing them.

use super::{
    fork::{Branch, Fork, Stage},
    instance::{Effect, Instance, Position},
    refusal::Refusal,
};
use crate::model::{
    Name,
    entry::BranchMessage,
    failure::Cause,
    graph::{GraphFork, Wait},
    ids::SagaId,
    status::Status,
};

impl Instance {
    pub fn branch_ids(&self, fork: &Fork) -> impl Iterator<Item = SagaId> {
        (0..).take(fork.len()).map(|index| self.branch_id(fork, index))
    }

    pub(super) fn branch_id(&self, fork: &Fork, index: u32) -> SagaId {
        self.start.seed.branch_id(&fork.step, fork.visit, index)
    }

    pub(super) fn fork(&mut self, step: Name, visit: u32, branches: u32) -> Result<(), Refusal> {
        self.abandon_callbacks();
        let wait = self.declared_fork(&step)?.wait;
        let fork = self.forks.len();
        self.forks.push(Fork::new(step, visit, wait, branches as usize));
        self.effects.push(Effect::Fork(fork));
        self.position = Position::Joining(fork);
        Ok(())
    }

    fn declared_fork(&self, step: &str) -> Result<&GraphFork, Refusal> {
        self.declared(step)?.fork.as_ref().ok_or(Refusal::Illegal("the step has no fork"))
    }

    pub(super) fn undo_branches(&mut self, fork: usize) -> Result<(), Refusal> {
        let why = self.failure.clone().ok_or(Refusal::Illegal("the saga has not turned back"))?;
        self.send_to_branches(fork, &BranchMessage::Undo(why), |branch| {
            !branch.is_dropped && branch.stage < Stage::Failing
        });
        // One that is still running may be waiting for a participant that is down.
        if self.forks[fork].wait != Wait::All {
            self.forks[fork].drop_running();
        }
        self.position = Position::Unforking(fork);
        Ok(())
    }

    /// Ends a saga whose own steps are undone, once its branches have nothing left to undo either.
    pub(super) fn end_undone(&mut self) {
        if let Some(fork) = self.forks.iter().position(|fork| fork.undoing_alone() > 0) {
            self.locks = None;
            self.position = Position::Unforking(fork);
        } else {
            // Effects that a person left in a branch must not hide behind COMPENSATED.
            let clean = self.forks.iter().all(|fork| !fork.has_resolved_branch());
            self.end(if clean { Status::Compensated } else { Status::Resolved });
        }
    }

    pub(super) fn has_undone_own_steps(&self) -> bool {
        matches!(self.position, Position::Unforking(_)) && self.effects.is_empty()
    }

    /// Whether a branch has something left to undo, which no step waits for.
    pub fn has_branch_undoing_alone(&self) -> bool {
        self.forks.iter().any(|fork| fork.undoing_alone() > 0)
    }

    pub(super) fn send_to_branches(
        &mut self,
        fork: usize,
        message: &BranchMessage,
        needs: impl Fn(&Branch) -> bool,
    ) {
        let fork = &self.forks[fork];
        let targets = (0..).zip(fork.branches()).filter(|(_, branch)| needs(branch));
        let messages: Vec<_> =
            targets.map(|(index, _)| (self.branch_id(fork, index), message.clone())).collect();
        self.outgoing.extend(messages);
    }

    /// Moves past the awaited fork if its branches allow it. Returns whether it did.
    pub(super) fn leave_fork(&mut self) -> Result<bool, Refusal> {
        let (Position::Joining(index) | Position::Unforking(index)) = self.position else {
            return Ok(false);
        };
        let fork = &self.forks[index];
        let (running, succeeded) = (fork.kept(Stage::Running), fork.kept(Stage::Succeeded));
        let (has_joined, has_failed) = match fork.wait {
            Wait::All => (succeeded == fork.len(), running + succeeded < fork.len()),
            Wait::Settled => (running == 0, false),
            Wait::First => (succeeded > 0, running == 0),
        };
        if self.failure.is_some() {
            let is_last = self.has_undone_own_steps();
            if (if is_last { fork.undoing_alone() } else { fork.standing() }) > 0 {
                return Ok(false);
            }
            self.effects.pop();
            self.undo_newest()?;
        } else if has_joined {
            match self.declared_fork(&fork.step)?.join_step() {
                Some(join) => self.enter(join.into())?.joins = Some(index),
                None => self.end(Status::Succeeded),
            }
        } else if has_failed && self.cannot_go_back() {
            let why = "a branch past the point of no return did not succeed";
            self.stop_for_person(self.failure_here(Cause::Branch, why));
        } else if has_failed {
            // A branch's failure would have turned the saga back already.
            self.turn_back(self.failure_here(Cause::Branch, "there was no branch to win"))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
