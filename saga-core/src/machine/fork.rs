//! What a parent knows of its branches, and a branch of its parent.

use serde::{Deserialize, Serialize};

use crate::model::{Name, Seq, entry::BranchProgress};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fork {
    pub step: Name,
    pub visit: u32,
    pub(super) branches: Vec<Branch>,
    /// How many branches are at each [`Stage`].
    pub(super) counts: [usize; 5],
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Branch {
    pub(super) stage: Stage,
    pub(super) state: Seq,
    pub(super) awaits_root: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Stage {
    #[default]
    Running,
    Succeeded,
    Failing,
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
            BranchProgress::Undone(_) => Self::Undone,
            BranchProgress::Resolved => Self::Resolved,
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

    pub(super) fn count(&self, stage: Stage) -> usize {
        self.counts[stage as usize]
    }

    pub(super) fn has_resolved_branch(&self) -> bool {
        self.count(Stage::Resolved) > 0
    }

    pub fn unfinished(&self) -> usize {
        self.count(Stage::Running) + self.count(Stage::Failing)
    }
}
