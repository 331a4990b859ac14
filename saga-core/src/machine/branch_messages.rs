//! A parent and its branches are separate sagas that talk only through these messages.

use std::sync::Arc;

use super::{
    fork::{Fork, Stage},
    instance::Instance,
    mailbox::Delivery,
    refusal::Refusal,
    routing::Route,
};
use crate::model::{
    Seq,
    entry::{BranchMessage, BranchProgress},
    failure::{Cause, Failure},
    graph::Wait,
    notice::NoticeBody,
    status::Status,
};

impl Instance {
    /// Whether a message says anything that the saga does not know yet.
    pub fn is_new_message(&self, message: &BranchMessage) -> bool {
        match message {
            BranchMessage::Branch { fork, index, progress, .. } => {
                let fork = self.forks.get(*fork as usize);
                let branch = fork.and_then(|fork| fork.branches().get(*index as usize));
                branch.is_some_and(|branch| branch.stage < Stage::of(progress))
            }
            BranchMessage::Undo(_) => !self.lineage.root_ended && !self.is_turning_back(),
            BranchMessage::RootEnded => !self.lineage.root_ended,
            BranchMessage::Callback(callback) => {
                self.route(callback) != Route::Here(Delivery::Duplicate)
            }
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
            BranchMessage::Callback(callback) if self.is_new_message(message) => {
                self.receive(callback)?
            }
            BranchMessage::Undo(_) | BranchMessage::RootEnded | BranchMessage::Callback(_) => {}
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
        let number = fork;
        let fork = self.forks.get_mut(number).ok_or(UNKNOWN)?;
        let before = fork.branches().get(index as usize).ok_or(UNKNOWN)?.clone();
        let stage = Stage::of(progress).max(before.stage);
        fork.change(index as usize, |branch| {
            branch.awaits_root |= awaits_root;
            branch.stage = stage;
        });
        if stage == before.stage {
            return Ok(());
        }
        let is_closed = before.is_undoing_alone() && stage >= Stage::Undone;
        if is_closed && self.lineage.root_ended && (before.awaits_root || awaits_root) {
            let branch = self.branch_id(&self.forks[number], index);
            self.outgoing.push((branch, BranchMessage::RootEnded));
        }
        match progress {
            _ if before.is_dropped => {}
            BranchProgress::Running => {}
            BranchProgress::Succeeded { state } => self.record_success(number, index, *state),
            // It has been told to go back, so the saga knows why.
            _ if before.stage > Stage::Running && self.failure.is_some() => {}
            BranchProgress::Failing(why)
            | BranchProgress::OwnStepsUndone(why)
            | BranchProgress::Undone(why) => self.record_failure(number, index, Some(why)),
            BranchProgress::Resolved => self.record_failure(number, index, None),
        }
        Ok(())
    }

    fn record_success(&mut self, number: usize, index: u32, state: Seq) {
        let fork = &mut self.forks[number];
        fork.change(index as usize, |branch| branch.state = state);
        if fork.wait == Wait::First {
            let why =
                Failure::new(&fork.step, Cause::Cancelled, format!("branch {index} was first"));
            self.send_to_branches(number, &BranchMessage::Undo(why), |branch| {
                branch.stage == Stage::Running
            });
            self.forks[number].drop_running();
        }
    }

    /// There is no `failure` if a person has resolved the branch.
    fn record_failure(&mut self, number: usize, index: u32, failure: Option<&Failure>) {
        const RESOLVED: &str = "was resolved by a person";
        let fork = &mut self.forks[number];
        let (wait, step) = (fork.wait, fork.step.clone());
        let resolved = || Failure::new(&step, Cause::Manual, format!("the branch {RESOLVED}"));
        fork.change(index as usize, |branch| {
            branch.is_dropped = wait != Wait::All;
            branch.failure = (wait == Wait::Settled)
                .then(|| Arc::new(failure.cloned().unwrap_or_else(resolved)));
        });
        let which = match wait {
            Wait::All => "branch",
            Wait::First if fork.standing() == 0 => "every branch failed, and at last branch",
            Wait::First | Wait::Settled => return,
        };
        let how = failure.map(|why| format!("failed at {}: {}", why.step(), why.message()));
        let message = format!("{which} {index} {}", how.as_deref().unwrap_or(RESOLVED));
        let mut why = Failure::new(&step, Cause::Branch, message);
        why.details = failure.map(|why| why.details.clone()).unwrap_or_default();
        self.ask_to_turn_back(why);
    }

    /// The outcome is final: the saga is a root that has ended, or its root has.
    pub(super) fn finalize(&mut self) {
        self.lineage.root_ended = true;
        self.notify(NoticeBody::Finished(self.failure.clone()));
        for fork in 0..self.forks.len() {
            // The others are told once they have ended. Until then their outcome is not final.
            self.send_to_branches(fork, &BranchMessage::RootEnded, |branch| {
                branch.awaits_root && !branch.is_undoing_alone()
            });
        }
    }

    pub(super) fn report_to_parent(&mut self) {
        let Some(parent) = &self.start.parent else { return };
        let progress = match (self.status(), self.failure.clone().map(Box::new)) {
            (Status::Succeeded, _) => BranchProgress::Succeeded { state: self.state },
            (Status::Resolved, _) => BranchProgress::Resolved,
            (Status::Compensated, Some(why)) => BranchProgress::Undone(why),
            (_, Some(why)) if self.has_undone_own_steps() => BranchProgress::OwnStepsUndone(why),
            (_, Some(why)) => BranchProgress::Failing(why),
            (_, None) => BranchProgress::Running,
        };
        if Stage::of(&progress) <= self.lineage.reported {
            return;
        }
        // Only listeners need to know when the root ends, so a branch without one is not told.
        let mut branches = self.forks.iter().flat_map(Fork::branches);
        self.lineage.awaits_root |= self.notices.has_listener()
            || branches.any(|branch| branch.awaits_root || branch.is_undoing_alone());
        self.lineage.reported = Stage::of(&progress);
        let awaits_root = self.lineage.awaits_root;
        let fork = parent.fork;
        let index = parent.index;
        self.outgoing.push((
            parent.id.clone(),
            BranchMessage::Branch { fork, index, progress, awaits_root },
        ));
    }
}
