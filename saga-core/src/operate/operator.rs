//! What a person can do to a saga. Every action goes through the machine and into the journal.

use std::{fmt, sync::Arc, time::Duration};

use tokio::time::timeout;
use uuid::Uuid;

use crate::{
    engine::{
        api::Engine,
        append::append,
        background::{claim::park_unreadable, retention},
        error::Error,
        node::Node,
    },
    machine::instance::Instance,
    model::{
        Name,
        entry::{APPLICATION, Action, Change},
        failure::clip,
        ids::SagaId,
        random,
    },
};

/// Acts on sagas in one person's name. It needs only the stored graphs, not the sagas' code.
#[derive(Clone)]
pub struct Operator {
    pub(super) node: Arc<Node>,
    name: String,
}

/// Proves that its bearer holds a saga. The journal keeps only its digest.
#[derive(Clone, PartialEq, Eq)]
pub struct HoldToken(String);

impl HoldToken {
    /// The token as text, which [`HoldToken::from`] reads back.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn digest(&self) -> String {
        blake3::hash(self.0.as_bytes()).to_hex().to_string()
    }
}

impl From<&str> for HoldToken {
    fn from(text: &str) -> Self {
        Self(text.trim().to_ascii_lowercase())
    }
}

impl fmt::Debug for HoldToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HoldToken(..)")
    }
}

/// How a person's hold ends.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum HoldExit {
    /// Nothing changes.
    Release,
    /// The current step is tried again, with the same key and a fresh budget.
    Retry,
    /// The current step happened. The saga goes on or, if it has turned back, undoes the step.
    MarkApplied {
        /// What follows, if the step has several ways on: a step's stored name, or `end`.
        next: Option<String>,
    },
    /// The current step did not happen. The saga goes back without it.
    MarkNotApplied,
    /// The current compensation was done by hand.
    MarkUndone {
        /// What follows, if a chained step has several ways on: a step's stored name, or `end`.
        next: Option<String>,
    },
    /// The saga is closed as `RESOLVED`, and nothing more is done or undone.
    Resolve,
}

impl Engine {
    /// Acts on sagas in the name of `name`, which the journal records.
    pub fn operator(&self, name: impl Into<String>) -> Operator {
        Operator { node: self.node.clone(), name: clip(name.into()) }
    }

    /// Turns a saga back. A running attempt finishes first; waits and backoff are cut short.
    ///
    /// It does nothing to a saga that has turned back already, and is refused past a pivot.
    pub async fn cancel(&self, id: &SagaId, reason: &str) -> Result<(), Error> {
        self.operator(APPLICATION).cancel(id, reason).await
    }
}

impl Operator {
    /// As [`Engine::cancel`].
    pub async fn cancel(&self, id: &SagaId, reason: &str) -> Result<(), Error> {
        self.act(id, reason, None, |saga| ((!saga.is_turning_back()).then_some(Action::Cancel), ()))
            .await
    }

    /// Tries a stopped or backing-off step, or a failing listener, again now and with a fresh budget.
    pub async fn retry(&self, id: &SagaId, reason: &str) -> Result<(), Error> {
        self.act(id, reason, None, |_| (Some(Action::Retry), ())).await
    }

    /// Clears the mismatch that a [reconciliation](Engine::reconcile) found. It is not raised again.
    pub async fn dismiss(&self, id: &SagaId, reason: &str) -> Result<(), Error> {
        self.act(id, reason, None, |_| (Some(Action::Dismiss), ())).await
    }

    /// Takes the hold, while no attempt runs. Until it ends, callbacks queue and timers wait.
    pub async fn hold(&self, id: &SagaId, reason: &str) -> Result<HoldToken, Error> {
        self.take_hold(id, reason, false).await
    }

    /// Takes the hold even if somebody has it, for when their token is lost. That token stops working.
    pub async fn take_over(&self, id: &SagaId, reason: &str) -> Result<HoldToken, Error> {
        self.take_hold(id, reason, true).await
    }

    async fn take_hold(
        &self,
        id: &SagaId,
        reason: &str,
        take_over: bool,
    ) -> Result<HoldToken, Error> {
        let token = HoldToken(Uuid::from_u128(random::value()).simple().to_string());
        let hold =
            || self.act(id, reason, Some(&token), |_| (Some(Action::Hold { take_over }), ()));
        match hold().await {
            // No node has met the damage, as the saga was waiting or had ended.
            Err(Error::Corrupt { reason, .. }) if self.can_show(id).await => {
                let parked = timeout(
                    self.node.settings.store_timeout,
                    park_unreadable(&self.node, id, reason),
                );
                parked.await.map_err(|_| Error::Unconfirmed)?;
                hold().await?;
            }
            held => held?,
        }
        Ok(token)
    }

    async fn can_show(&self, id: &SagaId) -> bool {
        self.node.with_store_timeout(self.node.journals.load_to_show(id)).await.is_ok()
    }

    /// Ends a hold. Returns the steps whose effects a [`HoldExit::Resolve`] leaves in place.
    pub async fn end_hold(
        &self,
        id: &SagaId,
        token: &HoldToken,
        exit: HoldExit,
        reason: &str,
    ) -> Result<Vec<String>, Error> {
        let name = |next: &Option<String>| next.as_ref().map(Name::from);
        self.act(id, reason, Some(token), |saga| {
            let abandoned =
                if exit == HoldExit::Resolve { saga.standing_effects() } else { Vec::new() };
            let listed = abandoned.iter().map(Name::to_string).collect();
            let action = match &exit {
                HoldExit::Release => Action::Release,
                HoldExit::Retry => Action::Retry,
                HoldExit::MarkApplied { next } => Action::MarkApplied { next: name(next) },
                HoldExit::MarkNotApplied => Action::MarkNotApplied,
                HoldExit::MarkUndone { next } => Action::MarkUndone { next: name(next) },
                HoldExit::Resolve => Action::Resolve { abandoned },
            };
            (Some(action), listed)
        })
        .await
    }

    /// Deletes one batch of sagas that settled more than `older_than` ago, with their branches.
    ///
    /// Returns how many. Call it until that is 0. Nothing unfinished or undelivered is deleted.
    pub async fn purge(&self, older_than: Duration) -> Result<u64, Error> {
        retention::purge_batch(&self.node, older_than).await
    }

    async fn act<T>(
        &self,
        id: &SagaId,
        reason: &str,
        token: Option<&HoldToken>,
        choose: impl Fn(&Instance) -> (Option<Action>, T),
    ) -> Result<T, Error> {
        Error::check_text("operator's name", self.name.trim(), usize::MAX)?;
        Error::check_text("reason", reason.trim(), usize::MAX)?;
        let appended = append(&self.node, id, |saga| {
            let (action, answer) = choose(saga);
            let (by, reason) = (self.name.clone(), clip(reason.trim().to_owned()));
            let token = token.map(HoldToken::digest);
            Ok((action.map(|action| Change::Operated { by, reason, token, action }), answer))
        });
        appended.await
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operator").field(&self.name).finish()
    }
}
