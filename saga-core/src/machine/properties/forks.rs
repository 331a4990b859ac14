//! What a parent has heard from its branches, and so what the rules say of each fork.

use super::world::{Saga, World};
use crate::{
    machine::instance::Position,
    model::{entry::BranchProgress, graph::Wait, status::Status},
};

pub struct Fork {
    pub wait: Wait,
    pub branches: Vec<Branch>,
}

pub struct Branch {
    /// Its index in the world.
    pub saga: usize,
    pub fate: Fate,
    /// The parent has heard that it is undone or resolved.
    is_closed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Open,
    Kept,
    Dropped,
}

impl Fork {
    pub fn new(wait: Wait, sagas: Vec<usize>) -> Self {
        let fate = if wait == Wait::All { Fate::Kept } else { Fate::Open };
        let branch = |saga| Branch { saga, fate, is_closed: false };
        Self { wait, branches: sagas.into_iter().map(branch).collect() }
    }

    fn count(&self, fate: Fate) -> usize {
        self.branches.iter().filter(|branch| branch.fate == fate).count()
    }

    pub fn drop_open(&mut self) {
        let open = self.branches.iter_mut().filter(|branch| branch.fate == Fate::Open);
        open.for_each(|branch| branch.fate = Fate::Dropped);
    }

    /// Returns whether the parent must turn back.
    pub fn hear(&mut self, index: usize, progress: &BranchProgress) -> bool {
        let has_succeeded = matches!(progress, BranchProgress::Succeeded { .. });
        let branch = &mut self.branches[index];
        branch.is_closed |=
            matches!(progress, BranchProgress::Undone(_) | BranchProgress::Resolved);
        if branch.fate == Fate::Open {
            branch.fate = if has_succeeded { Fate::Kept } else { Fate::Dropped };
            if has_succeeded && self.wait == Wait::First {
                self.drop_open();
            }
        }
        if self.wait == Wait::All { !has_succeeded } else { self.has_no_winner() }
    }

    pub fn has_no_winner(&self) -> bool {
        self.wait == Wait::First && self.count(Fate::Dropped) == self.branches.len()
    }
}

impl World {
    /// The parent of a branch, and the branch's fate there.
    fn place_of(&self, index: usize) -> Option<(usize, Fate)> {
        self.sagas.iter().enumerate().find_map(|(parent, saga)| {
            saga.ledger.forks.iter().find_map(|fork| {
                let branch = fork.branches.iter().find(|branch| branch.saga == index)?;
                Some((parent, branch.fate))
            })
        })
    }

    /// Whether it, or a branch that it is in, has been dropped.
    pub fn is_dropped(&self, index: usize) -> bool {
        self.place_of(index)
            .is_some_and(|(parent, fate)| fate == Fate::Dropped || self.is_dropped(parent))
    }

    /// Whether a person has closed it, or a saga that it is in.
    pub fn is_in_resolved(&self, index: usize) -> bool {
        self.sagas[index].machine.status() == Status::Resolved
            || self.place_of(index).is_some_and(|(parent, _)| self.is_in_resolved(parent))
    }

    /// Whether it, or a saga that counts on it, has done what cannot be undone.
    pub fn is_past_a_pivot(&self, index: usize) -> bool {
        self.sagas[index].ledger.applied.iter().any(|call| call.step.kind.is_irreversible())
            || self
                .place_of(index)
                .is_some_and(|(parent, fate)| fate == Fate::Kept && self.is_past_a_pivot(parent))
    }

    /// Whether a saga that has gone back has yet to hear that all its branches have.
    pub fn awaits_last_undo(&self, index: usize) -> bool {
        let Saga { machine, ledger, .. } = &self.sagas[index];
        let mut branches = ledger.forks.iter().flat_map(|fork| &fork.branches);
        let is_held = machine.status() == Status::ManualProcessing;
        ledger.going_back && !ledger.is_resolved && (is_held || branches.any(|it| !it.is_closed))
    }

    /// Messages take time, so the machine says when it leaves a fork. The branches must allow it, and
    /// none that is dropped may delay it.
    pub fn judge_forks(&mut self, index: usize) {
        while let Some(number) = self.sagas[index].ledger.awaited_fork() {
            let Saga { machine, ledger, .. } = &self.sagas[index];
            let fork = &ledger.forks[number];
            let kept = fork.branches.iter().filter(|branch| branch.fate == Fate::Kept);
            let is_there = matches!(machine.position, Position::Joining(at) | Position::Unforking(at) if at == number);
            if is_there && !machine.effects.is_empty() {
                let is_ready = match ledger.going_back {
                    true => kept.clone().all(|branch| branch.is_closed),
                    false => fork.wait != Wait::All && fork.count(Fate::Open) == 0,
                };
                assert!(
                    !is_ready || !machine.status().is_active(),
                    "saga {index} waits for nothing"
                );
                return;
            }
            assert_eq!(fork.count(Fate::Open), 0, "saga {index} left a fork undecided");
            for Saga { machine: branch, ledger: books, .. } in kept.map(|it| &self.sagas[it.saga]) {
                if ledger.going_back {
                    let undone =
                        books.going_back && books.debts.is_empty() && books.applied.is_empty();
                    assert!(
                        undone || branch.status() == Status::Resolved,
                        "saga {index} left a branch in place"
                    );
                } else {
                    assert_eq!(branch.status(), Status::Succeeded, "saga {index} joined too early");
                }
            }
            let results = machine.forks[number].results().map(|result| result.is_ok());
            let fates = fork.branches.iter().map(|branch| branch.fate == Fate::Kept);
            assert!(results.eq(fates), "saga {index} gives its join the wrong branches");
            self.meet_at_fork(index, number);
            self.sagas[index].ledger.leave_fork();
        }
    }

    fn meet_at_fork(&mut self, index: usize, number: usize) {
        let Saga { ledger, depth, .. } = &self.sagas[index];
        let fork = &ledger.forks[number];
        let dropped = fork.branches.iter().filter(|branch| branch.fate == Fate::Dropped);
        let statuses = Vec::from_iter(dropped.map(|it| self.sagas[it.saga].machine.status()));
        let (wait, going_back, is_nested) = (fork.wait, ledger.going_back, *depth > 0);
        let joins = |kind| wait == kind && !going_back;
        let needs_person = statuses.contains(&Status::FailedManual);
        self.meet(
            "two winners at once",
            joins(Wait::First) && statuses.contains(&Status::Succeeded),
        );
        self.meet("a join past a failed branch", joins(Wait::Settled) && !statuses.is_empty());
        self.meet("a join past a branch that needs a person", !going_back && needs_person);
        self.meet("an undo past a branch that needs a person", going_back && needs_person);
        self.meet("a nested race", joins(Wait::First) && is_nested);
        self.meet(
            "a nested branch that fails alone",
            joins(Wait::Settled) && is_nested && !statuses.is_empty(),
        );
    }
}
