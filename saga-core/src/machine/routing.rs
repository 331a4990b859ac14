//! Where a callback belongs: to the current step, to one that is yet to come, or to a branch.

use uuid::Uuid;

use super::{
    instance::{Instance, Position, Task, Visit},
    mailbox::Delivery,
};
use crate::model::{
    Name,
    callback::{Callback, Receiver},
    graph::{GraphStep, StepKind, Wait},
    ids::SagaId,
    keys::Direction,
    label::Labels,
};

#[derive(Debug, PartialEq)]
pub(crate) enum Route {
    Here(Delivery),
    Branch(SagaId),
    /// The fork has several branches with that step.
    SeveralBranches,
}

impl Instance {
    pub fn route(&self, callback: &Callback) -> Route {
        if self.has_received(callback) {
            Route::Here(Delivery::Duplicate)
        } else if callback.by_step {
            self.route_by_step(callback)
        } else if self.awaits(callback.token) {
            Route::Here(Delivery::Accepted)
        } else if self.issuer(callback.token).is_some() {
            Route::Here(Delivery::Stale)
        } else {
            Route::Here(Delivery::Unknown)
        }
    }

    fn has_received(&self, callback: &Callback) -> bool {
        // One that came by business key has no token until its step waits.
        let is_same = |kept: &Callback| {
            kept.delivery == callback.delivery
                && kept.branch.is_empty()
                && self.awaits(callback.token)
                && kept.to == callback.to.clone().or(self.visit().map(|visit| visit.receiver()))
        };
        self.mailbox.has_stored(callback.token, callback) || self.mailbox.early.iter().any(is_same)
    }

    pub(super) fn route_by_step(&self, callback: &Callback) -> Route {
        let kept_if =
            |is_ahead| Route::Here(if is_ahead { Delivery::Kept } else { Delivery::Stale });
        if let Some(child) = callback.branch.first() {
            return match self.branches_named(child).as_deref() {
                Some([only]) => Route::Branch(only.clone()),
                Some([]) => Route::Here(Delivery::Stale),
                Some(_) => Route::SeveralBranches,
                None => kept_if(self.may_fork(child)),
            };
        }
        let Some(to) = &callback.to else { return Route::Here(Delivery::Stale) };
        match self.visit().filter(|visit| visit.task != Task::Confirm && visit.receiver() == *to) {
            Some(visit) if visit.pause.is_some() => Route::Here(Delivery::Accepted),
            Some(_) => Route::Here(Delivery::Kept),
            // A late callback for one round of a loop must not answer the next.
            None => kept_if(self.visits_of(&to.step) == 0 && self.is_ahead(to)),
        }
    }

    /// The branches of this name in the latest fork that has that child saga, if there is one.
    pub fn branches_named(&self, child: &str) -> Option<Vec<SagaId>> {
        self.forks.iter().rev().find_map(|fork| {
            let sagas = &self.graph.step(&fork.step)?.fork.as_ref()?.sagas;
            let branches = self.branch_ids(fork).zip(sagas.iter().cycle());
            let named = branches.filter(|(_, name)| *name == child).map(|(id, _)| id);
            sagas.iter().any(|name| name == child).then(|| named.collect())
        })
    }

    /// What the saga is waiting for, if it is at a fork that has this child saga.
    pub fn joins(&self, child: &str) -> Option<Wait> {
        let Position::Joining(fork) = self.position else { return None };
        let fork = self.graph.step(&self.forks[fork].step)?.fork.as_ref()?;
        fork.sagas.iter().any(|name| name == child).then_some(fork.wait)
    }

    /// The step of this executor that a token is for, in a saga that has renamed any step.
    pub fn step_for(&self, token: Uuid, executor: &str) -> Option<&str> {
        self.graph.steps.iter().find(|step| step.executor.is_some())?;
        let current = self.visit().filter(|_| self.awaits(token));
        let issuer = current.map(Visit::receiver).or_else(|| self.issuer(token))?;
        let issuer = self.graph.step(&issuer.step)?;
        let successors = issuer.next.iter().filter_map(|next| self.graph.step(next));
        let mut steps = [issuer].into_iter().chain(successors);
        Some(&steps.find(|step| step.executor_name() == executor)?.name)
    }

    /// Whether a step that forks this child saga may still run.
    pub fn may_fork(&self, child: &str) -> bool {
        let mut forks = self.steps_ahead().into_iter().filter_map(|step| step.fork.as_ref());
        forks.any(|fork| fork.sagas.iter().any(|name| name == child))
    }

    pub fn is_ahead(&self, to: &Receiver) -> bool {
        let runs_as =
            |step: &GraphStep| step.kind.is_chained() == (to.direction == Direction::Revert);
        self.steps_ahead().into_iter().any(|step| to.step == *step.name && runs_as(step))
    }

    /// The current step and those that edges lead to from there, going forward or along a chain.
    fn steps_ahead(&self) -> Vec<&GraphStep> {
        let from = match &self.position {
            Position::At(visit) if visit.kind == StepKind::Command && self.failure.is_some() => {
                None
            }
            Position::At(visit) => Some(visit.step.as_str()),
            Position::Joining(fork) => {
                let declared = self.graph.step(&self.forks[*fork].step);
                declared.and_then(|step| step.fork.as_ref()?.join_step())
            }
            Position::Unforking(_) | Position::Ended(_) => None,
        };
        from.map(|from| self.graph.reachable(from)).unwrap_or_default()
    }

    /// The step whose token this is, if a callback for `to` cannot have that.
    pub fn other_receiver(&self, token: Uuid, to: &Receiver) -> Option<Receiver> {
        let current = self.visit().filter(|_| self.awaits(token));
        let issuer = current.map(|visit| visit.receiver()).or_else(|| self.issuer(token))?;
        // A step that has not paused by itself may `pause_then` into a successor, with its own token.
        let is_settled = current.is_some_and(|visit| {
            visit.inherited == Some(token) || (visit.pause.is_some() && !self.running)
        });
        let leads_there = |step: &GraphStep| step.next.iter().any(|next| to.step == **next);
        let may_hand_on = !is_settled
            && issuer.direction == to.direction
            && self.graph.step(&issuer.step).is_some_and(leads_there);
        (issuer != *to && !may_hand_on).then_some(issuer)
    }

    /// The token that a correlation id stands for.
    pub fn correlated_token(&self, term: &Name) -> Option<Uuid> {
        self.correlations.iter().find(|(known, _)| known == term).map(|(_, token)| *token)
    }

    /// Comes before the entry's change, which may leave the step whose token the ids stand for.
    pub fn apply_labels(&mut self, labels: &Labels) {
        if let Some(indexed) = &labels.indexed {
            self.indexed.clone_from(indexed);
        }
        let Some(visit) = self.visit().filter(|_| !labels.correlated.is_empty()) else { return };
        let token = self.token(visit);
        // The provider may repeat a callback that came for the id's earlier token.
        let moved = self.correlations.extract_if(.., |(term, _)| labels.correlated.contains(term));
        let earlier: Vec<_> = moved.map(|(_, earlier)| earlier).collect();
        let received = self.mailbox.received.iter().filter(|(under, _)| earlier.contains(under));
        let received: Vec<_> = received.map(|(_, delivery)| (token, delivery.clone())).collect();
        self.mailbox.received.extend(received);
        self.correlations.extend(labels.correlated.iter().map(|term| (term.clone(), token)));
    }
}
