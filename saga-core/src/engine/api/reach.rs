//! Reaching one step of a running saga.

use std::future::pending;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::{
    address::{Address, Method, Place},
    outcome::Outcome,
    resume::Resume,
    run::Run,
};
use crate::{
    definition::{
        executor::Executor,
        markers::{Resumes, RevertResumes},
        saga::{HasStep, Saga},
    },
    engine::error::Error,
    machine::instance::Instance,
    model::{
        Name,
        callback::Receiver,
        field_spec::{FieldSpec, StepPath},
        graph::Wait,
        status::Status,
    },
};

/// The methods of a [`Run`] that name a step of its saga, or of a branch. It is in the prelude.
///
/// They are in a trait so that the compiler can find `Path`, the way to that step.
pub trait Reach<S: Saga, Path> {
    /// Sends a callback to the step `E`. If that does not wait yet, the callback is kept for it.
    ///
    /// Where `E` stands twice, say which with [`step`](Resume::step).
    fn resume<E>(&self, payload: E::Payload) -> Resume
    where
        E: Executor + Resumes<Payload: Serialize>,
        S: HasStep<E::Declared, Path>;

    /// Sends a callback to the `revert` of the command `E`.
    fn resume_revert<E>(&self, payload: E::Payload) -> Resume
    where
        E: Executor + RevertResumes<Payload: Serialize>,
        S: HasStep<E::Declared, Path>;

    /// Waits until the step `E` has succeeded, at every place and in every branch that has it.
    ///
    /// It also returns once `E` will not run, or the saga has turned back or needs a person. The
    /// outcome's status tells the last two from the others. It waits on for a branch that needs
    /// a person, unless that has been dropped.
    fn wait_past<E>(&self) -> BoxFuture<'_, Result<Outcome<S>, Error>>
    where
        E: Executor,
        S: HasStep<E::Declared, Path>;
}

impl<S: Saga, Path> Reach<S, Path> for Run<S> {
    fn resume<E>(&self, payload: E::Payload) -> Resume
    where
        E: Executor + Resumes<Payload: Serialize>,
        S: HasStep<E::Declared, Path>,
    {
        self.callback(Method::of::<E>(), &payload)
    }

    fn resume_revert<E>(&self, payload: E::Payload) -> Resume
    where
        E: Executor + RevertResumes<Payload: Serialize>,
        S: HasStep<E::Declared, Path>,
    {
        self.callback(Method::of_revert::<E>(), &payload)
    }

    fn wait_past<E>(&self) -> BoxFuture<'_, Result<Outcome<S>, Error>>
    where
        E: Executor,
        S: HasStep<E::Declared, Path>,
    {
        let Method { executor, receiver, .. } = Method::of::<E>();
        Box::pin(async move {
            for StepPath { branch, step } in FieldSpec::steps_of(S::FIELDS, executor) {
                self.until_past(&branch, &Receiver { step, direction: receiver.direction }).await?;
            }
            self.snapshot().await
        })
    }
}

/// A branch that needs a person has not, since its root's outcome would not show that.
fn has_given_up(saga: &Instance) -> bool {
    let status = saga.status();
    saga.failure.is_some()
        || status.is_finished()
        || (saga.start.parent.is_none() && !status.is_active())
}

fn goes_on(saga: &Instance) -> bool {
    saga.failure.is_none() && saga.status() != Status::Resolved
}

impl<S: Saga> Run<S> {
    fn callback(&self, method: Method, payload: &impl Serialize) -> Resume {
        let place = Place::Saga { id: self.id().clone(), fields: S::FIELDS };
        Resume::typed(&self.node, Address::new(place, method), payload)
    }

    /// Returns whether the step is behind, as opposed to given up. It reads no state, so a branch's
    /// handle may have its root's type.
    fn until_past<'a>(
        &'a self,
        path: &'a [Name],
        step: &'a Receiver,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async move {
            let Some((child, below)) = path.split_first() else {
                let is_past =
                    |saga: &Instance| saga.has_finished(&step.step) || !saga.is_ahead(step);
                let saga =
                    self.until_any_commit(|saga| has_given_up(saga) || is_past(saga)).await?;
                return Ok(goes_on(&saga.instance));
            };
            let is_decided =
                |saga: &Instance| saga.branches_named(child).is_some() || !saga.may_fork(child);
            let saga = self.until_any_commit(|saga| has_given_up(saga) || is_decided(saga)).await?;
            let Some(wait) = saga.instance.joins(child) else { return Ok(goes_on(&saga.instance)) };
            let in_every_branch = async {
                let mut has_winner = false;
                for id in saga.instance.branches_named(child).unwrap_or_default() {
                    let is_past = Self::found(&self.node, &id).until_past(below, step).await?;
                    has_winner |= is_past;
                    if !is_past && wait == Wait::All {
                        // Its parent turns back in a moment, which the outcome should show.
                        return pending().await;
                    }
                }
                if has_winner || wait != Wait::First { Ok(true) } else { pending().await }
            };
            // Once it has joined, the branches that it has kept are past every step.
            let has_left = |saga: &Instance| has_given_up(saga) || saga.joins(child).is_none();
            tokio::select! {
                biased;
                left = self.until_any_commit(has_left) => Ok(goes_on(&left?.instance)),
                past = in_every_branch => past,
            }
        })
    }
}
