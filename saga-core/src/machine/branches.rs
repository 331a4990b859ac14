//! Forks. A parent and its branches are separate sagas that talk only through messages.

use super::{
    fork::{Branch, Fork, Stage},
    instance::{Effect, Instance, Position},
    refusal::Refusal,
};
use crate::model::{
    Name,
    entry::{BranchMessage, BranchProgress},
    failure::{Cause, Failure},
    ids::SagaId,
    notice::NoticeBody,
    status::Status,
};

impl Instance {
    pub fn branch_ids(&self, fork: &Fork) -> impl Iterator<Item = SagaId> {
        (0..).take(fork.len()).map(|index| self.branch_id(fork, index))
    }

    fn branch_id(&self, fork: &Fork, index: u32) -> SagaId {
        self.start.seed.branch_id(&fork.step, fork.visit, index)
    }

    pub(super) fn fork(&mut self, step: Name, visit: u32, branches: u32) {
        self.abandon_callbacks(None);
        let branches = vec![Branch::default(); branches as usize];
        let fork = self.forks.len();
        self.forks.push(Fork { step, visit, counts: [branches.len(), 0, 0, 0, 0], branches });
        self.effects.push(Effect::Fork(fork));
        self.position = Position::Joining(fork);
    }

    pub(super) fn undo_branches(&mut self, fork: usize) -> Result<(), Refusal> {
        let why = self.failure.clone().ok_or(Refusal::Illegal("the saga has not turned back"))?;
        self.send_to_branches(fork, &BranchMessage::Undo(why), |branch| {
            branch.stage < Stage::Failing
        });
        self.position = Position::Unforking(fork);
        Ok(())
    }

    fn send_to_branches(
        &mut self,
        fork: usize,
        message: &BranchMessage,
        needs: impl Fn(&Branch) -> bool,
    ) {
        let fork = &self.forks[fork];
        let targets = (0..).zip(&fork.branches).filter(|(_, branch)| needs(branch));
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
        if self.failure.is_some() {
            if fork.count(Stage::Undone) + fork.count(Stage::Resolved) < fork.len() {
                return Ok(false);
            }
            self.effects.pop();
            self.undo_newest()?;
        } else if fork.count(Stage::Succeeded) == fork.len() {
            let declared = self.declared(&fork.step)?.fork.as_ref();
            let join = declared.ok_or(Refusal::Illegal("the step has no fork"))?.join.as_str();
            self.enter(join.into())?.joins = Some(index);
        } else if fork.count(Stage::Running) + fork.count(Stage::Succeeded) < fork.len() {
            // This fork is past the pivot. Before it, a failed branch would have turned the saga back.
            let why = "a branch past the point of no return did not succeed";
            self.stop_for_person(self.failure_here(Cause::Branch, why));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Whether a message says anything that the saga does not know yet.
    pub fn is_new_message(&self, message: &BranchMessage) -> bool {
        match message {
            BranchMessage::Branch { fork, index, progress, .. } => {
                let fork = self.forks.get(*fork as usize);
                let branch = fork.and_then(|fork| fork.branches.get(*index as usize));
                branch.is_some_and(|branch| branch.stage < Stage::of(progress))
            }
            BranchMessage::Undo(_) => !self.lineage.root_ended && !self.is_turning_back(),
            BranchMessage::RootEnded => !self.lineage.root_ended,
        }
    }

    pub(super) fn receive_branch_message(
        &mut self,
        message: &BranchMessage,
    ) -> Result<(), Refusal> {
        match message {
            BranchMessage::Branch { fork, index, progress, awaits_root } => {
                self.record_progress(*fork as usize, *index, progress, *awaits_root)?;
            }
            BranchMessage::Undo(why) if !self.lineage.root_ended => {
                self.ask_to_turn_back(why.clone())
            }
            BranchMessage::RootEnded if !self.lineage.root_ended => self.finalize(),
            BranchMessage::Undo(_) | BranchMessage::RootEnded => {}
        }
        Ok(())
    }

    fn ask_to_turn_back(&mut self, why: Failure) {
        let may_go_back = !self.cannot_go_back() && self.status() != Status::Resolved;
        if may_go_back && self.failure.is_none() {
            self.cancel.get_or_insert(why);
        }
    }

    fn record_progress(
        &mut self,
        fork: usize,
        index: u32,
        progress: &BranchProgress,
        awaits_root: bool,
    ) -> Result<(), Refusal> {
        const UNKNOWN: Refusal = Refusal::Illegal("the saga has no such branch");
        let fork = self.forks.get_mut(fork).ok_or(UNKNOWN)?;
        let branch = fork.branches.get_mut(index as usize).ok_or(UNKNOWN)?;
        branch.awaits_root |= awaits_root;
        let stage = Stage::of(progress);
        if stage <= branch.stage {
            return Ok(());
        }
        fork.counts[std::mem::replace(&mut branch.stage, stage) as usize] -= 1;
        fork.counts[stage as usize] += 1;
        let (message, details) = match progress {
            BranchProgress::Running => return Ok(()),
            BranchProgress::Succeeded { state } => {
                branch.state = *state;
                return Ok(());
            }
            BranchProgress::Failing(why) | BranchProgress::Undone(why) => {
                (format!("failed at {}: {}", why.step(), why.message()), why.details.clone())
            }
            BranchProgress::Resolved => ("was resolved by a person".to_owned(), Default::default()),
        };
        let mut why = Failure::new(&fork.step, Cause::Branch, format!("branch {index} {message}"));
        why.details = details;
        self.ask_to_turn_back(why);
        Ok(())
    }

    /// The outcome is final: the saga is a root that has ended, or its root has.
    pub(super) fn finalize(&mut self) {
        self.lineage.root_ended = true;
        self.notify(NoticeBody::Finished(self.failure.clone()));
        for fork in 0..self.forks.len() {
            self.send_to_branches(fork, &BranchMessage::RootEnded, |branch| branch.awaits_root);
        }
    }

    pub(super) fn report_to_parent(&mut self) {
        let Some(parent) = &self.start.parent else { return };
        let progress = match (self.status(), self.failure.clone().map(Box::new)) {
            (Status::Succeeded, _) => BranchProgress::Succeeded { state: self.state },
            (Status::Resolved, _) => BranchProgress::Resolved,
            (Status::Compensated, Some(why)) => BranchProgress::Undone(why),
            (_, Some(why)) => BranchProgress::Failing(why),
            (_, None) => BranchProgress::Running,
        };
        if Stage::of(&progress) <= self.lineage.reported {
            return;
        }
        // Only listeners need to know when the root ends, so a branch without one is not told.
        let mut branches = self.forks.iter().flat_map(|fork| &fork.branches);
        let awaits_root = self.notices.has_listener() || branches.any(|branch| branch.awaits_root);
        self.lineage.reported = Stage::of(&progress);
        self.lineage.awaits_root |= awaits_root;
        let fork = parent.fork;
        let index = parent.index;
        self.outgoing.push((
            parent.id.clone(),
            BranchMessage::Branch { fork, index, progress, awaits_root },
        ));
    }
}
