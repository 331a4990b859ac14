//! Forks. A parent and its branches are separate sagas that talk only through signals.

use super::{
    instance::{Effect, Instance, Position},
    refusal::Refusal,
};
use crate::model::{
    Name, Seq,
    entry::{Progress, Signal},
    failure::{Cause, Failure},
    ids::SagaId,
    news::News,
    status::Status,
};

#[derive(Clone)]
pub(crate) struct Fork {
    pub step: Name,
    pub visit: u32,
    branches: Vec<Branch>,
    /// How many branches are at each [`Stage`].
    tally: [usize; 5],
}

#[derive(Clone, Copy, Default)]
struct Branch {
    stage: Stage,
    state: Seq,
    awaits_root: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Running,
    Succeeded,
    Failing,
    Undone,
    Resolved,
}

/// What a branch has told its parent, and heard from its root.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lineage {
    reported: Stage,
    awaits_root: bool,
    root_ended: bool,
}

impl Lineage {
    pub fn is_provisional(self) -> bool {
        self.awaits_root && !self.root_ended
    }
}

impl Stage {
    fn of(progress: &Progress) -> Self {
        match progress {
            Progress::Running => Self::Running,
            Progress::Succeeded { .. } => Self::Succeeded,
            Progress::Failing(_) => Self::Failing,
            Progress::Undone(_) => Self::Undone,
            Progress::Resolved => Self::Resolved,
        }
    }
}

impl Fork {
    pub fn len(&self) -> usize {
        self.branches.len()
    }

    /// The entries of the branches' journals that hold their final states, in input order.
    pub fn final_states(&self) -> impl Iterator<Item = Seq> {
        self.branches.iter().map(|branch| branch.state)
    }

    fn count(&self, stage: Stage) -> usize {
        self.tally[stage as usize]
    }

    pub(super) fn has_resolved_branch(&self) -> bool {
        self.count(Stage::Resolved) > 0
    }

    pub fn unfinished(&self) -> usize {
        self.count(Stage::Running) + self.count(Stage::Failing)
    }
}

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
        self.forks.push(Fork { step, visit, tally: [branches.len(), 0, 0, 0, 0], branches });
        self.effects.push(Effect::Fork(fork));
        self.position = Position::Joining(fork);
    }

    pub(super) fn undo_branches(&mut self, fork: usize) -> Result<(), Refusal> {
        let why = self.failure.clone().ok_or(Refusal::Illegal("the saga has not turned back"))?;
        self.tell_branches(fork, &Signal::Undo(why), |branch| branch.stage < Stage::Failing);
        self.position = Position::Unforking(fork);
        Ok(())
    }

    fn tell_branches(&mut self, fork: usize, signal: &Signal, needs: impl Fn(&Branch) -> bool) {
        let fork = &self.forks[fork];
        let targets = (0..).zip(&fork.branches).filter(|(_, branch)| needs(branch));
        let signals: Vec<_> =
            targets.map(|(index, _)| (self.branch_id(fork, index), signal.clone())).collect();
        self.outgoing.extend(signals);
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
            // Before a pivot, the failed branch has set `cancel` and the saga has turned back.
            let why = "a branch past the point of no return did not succeed";
            self.stop_for_person(self.failure_here(Cause::Branch, why));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Whether a signal says anything that the saga has not heard.
    pub fn is_news(&self, signal: &Signal) -> bool {
        match signal {
            Signal::Branch { fork, index, progress, .. } => {
                let fork = self.forks.get(*fork as usize);
                let branch = fork.and_then(|fork| fork.branches.get(*index as usize));
                branch.is_some_and(|branch| branch.stage < Stage::of(progress))
            }
            Signal::Undo(_) => !self.lineage.root_ended && !self.is_turning_back(),
            Signal::RootEnded => !self.lineage.root_ended,
        }
    }

    pub(super) fn signal(&mut self, signal: &Signal) -> Result<(), Refusal> {
        match signal {
            Signal::Branch { fork, index, progress, awaits_root } => {
                self.hear_branch(*fork as usize, *index, progress, *awaits_root)?;
            }
            Signal::Undo(why) if !self.lineage.root_ended => self.ask_to_turn_back(why.clone()),
            Signal::RootEnded if !self.lineage.root_ended => self.finalize(),
            Signal::Undo(_) | Signal::RootEnded => {}
        }
        Ok(())
    }

    fn ask_to_turn_back(&mut self, why: Failure) {
        let may_go_back = !self.cannot_go_back() && self.status() != Status::Resolved;
        if may_go_back && self.failure.is_none() {
            self.cancel.get_or_insert(why);
        }
    }

    fn hear_branch(
        &mut self,
        fork: usize,
        index: u32,
        progress: &Progress,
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
        fork.tally[std::mem::replace(&mut branch.stage, stage) as usize] -= 1;
        fork.tally[stage as usize] += 1;
        let (message, details) = match progress {
            Progress::Running => return Ok(()),
            Progress::Succeeded { state } => {
                branch.state = *state;
                return Ok(());
            }
            Progress::Failing(why) | Progress::Undone(why) => {
                (format!("failed at {}: {}", why.step(), why.message()), why.details.clone())
            }
            Progress::Resolved => ("was resolved by a person".to_owned(), Default::default()),
        };
        let mut why = Failure::new(&fork.step, Cause::Branch, format!("branch {index} {message}"));
        why.details = details;
        self.ask_to_turn_back(why);
        Ok(())
    }

    /// The outcome is final: the saga is a root that has ended, or its root has.
    pub(super) fn finalize(&mut self) {
        self.lineage.root_ended = true;
        self.announce(News::Finished(self.failure.clone()));
        for fork in 0..self.forks.len() {
            self.tell_branches(fork, &Signal::RootEnded, |branch| branch.awaits_root);
        }
    }

    pub(super) fn report_to_parent(&mut self) {
        let Some(parent) = &self.start.parent else { return };
        let progress = match (self.status(), self.failure.clone().map(Box::new)) {
            (Status::Succeeded, _) => Progress::Succeeded { state: self.state },
            (Status::Resolved, _) => Progress::Resolved,
            (Status::Compensated, Some(why)) => Progress::Undone(why),
            (_, Some(why)) => Progress::Failing(why),
            (_, None) => Progress::Running,
        };
        if Stage::of(&progress) <= self.lineage.reported {
            return;
        }
        // A branch that nobody listens to is spared the root's last signal.
        let mut branches = self.forks.iter().flat_map(|fork| &fork.branches);
        let awaits_root = self.notices.is_heard() || branches.any(|branch| branch.awaits_root);
        self.lineage.reported = Stage::of(&progress);
        self.lineage.awaits_root |= awaits_root;
        let (fork, index) = (parent.fork, parent.index);
        self.outgoing
            .push((parent.id.clone(), Signal::Branch { fork, index, progress, awaits_root }));
    }
}
