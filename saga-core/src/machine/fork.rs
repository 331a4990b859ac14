//! What a parent knows of its branches, and a branch of its parent.
//!
//! A parent *drops* a branch that has failed alone or lost a race. That branch undoes itself, and
//! the parent's steps no longer wait for it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{
    Name, Seq,
    entry::{BranchProgress, is_default},
    failure::Failure,
    graph::Wait,
};

const STAGES: usize = Stage::Resolved as usize + 1;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fork {
    pub step: Name,
    pub visit: u32,
    pub wait: Wait,
    branches: Vec<Branch>,
    /// How many of the branches that are not dropped are at each [`Stage`].
    kept: [usize; STAGES],
    dropped: [usize; STAGES],
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Branch {
    pub stage: Stage,
    pub state: Seq,
    pub awaits_root: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_dropped: bool,
    /// Why it failed, if the join is told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Arc<Failure>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Stage {
    #[default]
    Running,
    Succeeded,
    Failing,
    OwnStepsUndone,
    Undone,
    Resolved,
}

/// What a branch has told its parent, and heard from its root.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Lineage {
    pub(super) reported: Stage,
    pub(super) awaits_root: bool,
    pub(super) root_ended: bool,
}

impl Lineage {
    /// Whether its outcome may still change, and it is waiting to be told that it will not.
    pub fn is_provisional(self) -> bool {
        self.awaits_root && !self.root_ended
    }
}

impl Stage {
    pub fn of(progress: &BranchProgress) -> Self {
        match progress {
            BranchProgress::Running => Self::Running,
            BranchProgress::Succeeded { .. } => Self::Succeeded,
            BranchProgress::Failing(_) => Self::Failing,
            BranchProgress::OwnStepsUndone(_) => Self::OwnStepsUndone,
            BranchProgress::Undone(_) => Self::Undone,
            BranchProgress::Resolved => Self::Resolved,
        }
    }
}

impl Branch {
    /// Whether it still has something to undo, which no step of the parent waits for.
    pub fn is_undoing_alone(&self) -> bool {
        (self.is_dropped || self.stage == Stage::OwnStepsUndone) && self.stage < Stage::Undone
    }
}

impl Fork {
    pub(super) fn new(step: Name, visit: u32, wait: Wait, branches: usize) -> Self {
        let mut kept = [0; STAGES];
        kept[Stage::Running as usize] = branches;
        let branches = vec![Branch::default(); branches];
        Self { step, visit, wait, branches, kept, dropped: [0; STAGES] }
    }

    pub fn len(&self) -> usize {
        self.branches.len()
    }

    pub(super) fn branches(&self) -> &[Branch] {
        &self.branches
    }

    /// Changes one branch, and keeps the counts right.
    pub(super) fn change(&mut self, index: usize, change: impl FnOnce(&mut Branch)) {
        *self.count_with(index) -= 1;
        change(&mut self.branches[index]);
        *self.count_with(index) += 1;
    }

    fn count_with(&mut self, index: usize) -> &mut usize {
        let branch = &self.branches[index];
        let counts = if branch.is_dropped { &mut self.dropped } else { &mut self.kept };
        &mut counts[branch.stage as usize]
    }

    /// Drops every branch that has not said how it ended.
    pub(super) fn drop_running(&mut self) {
        for index in 0..self.len() {
            self.change(index, |branch| branch.is_dropped |= branch.stage == Stage::Running);
        }
    }

    /// For the join, in input order: the entry of each branch's journal that holds its final state,
    /// or why it was dropped.
    pub fn results(&self) -> impl Iterator<Item = Result<Seq, Option<&Failure>>> {
        self.branches.iter().map(|branch| match branch.is_dropped {
            false => Ok(branch.state),
            true => Err(branch.failure.as_deref()),
        })
    }

    /// How many of the branches that are not dropped are at `stage`.
    pub(super) fn kept(&self, stage: Stage) -> usize {
        self.kept[stage as usize]
    }

    /// How many must be undone before the steps that came before the fork.
    pub(super) fn standing(&self) -> usize {
        self.kept[..Stage::OwnStepsUndone as usize].iter().sum()
    }

    /// How many [undo alone](Branch::is_undoing_alone).
    pub(super) fn undoing_alone(&self) -> usize {
        self.kept(Stage::OwnStepsUndone)
            + self.dropped[..Stage::Undone as usize].iter().sum::<usize>()
    }

    /// How many the parent's steps may be waiting for.
    pub(super) fn awaited(&self) -> usize {
        self.kept(Stage::Running) + self.kept(Stage::Failing)
    }

    pub(super) fn has_resolved_branch(&self) -> bool {
        self.kept(Stage::Resolved) + self.dropped[Stage::Resolved as usize] > 0
    }

    pub fn unfinished(&self) -> usize {
        self.awaited() + self.undoing_alone()
    }
}
