//! What a person can do to a saga. Every action goes through the machine and into the journal.

use std::{fmt, sync::Arc, time::Duration};

use tokio::time::timeout;
use uuid::Uuid;

use super::search::same_name;
use crate::{
    engine::{
        api::{Engine, delivery},
        append::append,
        background::{retention, unreadable},
        error::Error,
        node::Node,
    },
    machine::{
        instance::{Hold, Instance},
        mailbox::Delivery,
        operator::ActionKind,
        refusal::Refusal,
        routing::Route,
    },
    model::{
        Name,
        callback::Callback,
        entry::{APPLICATION, Action, Change},
        failure::clip,
        ids::SagaId,
        json::{self, Json},
        random,
        time::Timestamp,
    },
};

/// Acts on sagas in one person's name. It needs only the stored graphs, not the sagas' code.
#[derive(Clone)]
pub struct Operator {
    pub(super) node: Arc<Node>,
    name: String,
    /// The application cannot know of a hold, so its cancel waits for the holder to end it.
    is_application: bool,
    seen: Option<String>,
    /// It acts only on a saga with no later entry.
    pub(super) as_of: Option<Timestamp>,
    request_id: Option<String>,
}

/// Proves that its bearer holds a saga. The journal keeps only its digest.
#[derive(Clone, PartialEq, Eq)]
pub struct HoldToken(String);

impl HoldToken {
    /// The token as text, which [`HoldToken::from`] reads back.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn digest(&self) -> String {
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

impl HoldExit {
    /// Its name among a report's actions.
    pub fn kind(&self) -> ActionKind {
        self.clone().into_action().kind()
    }

    /// A resolve has yet to list what it abandons.
    fn into_action(self) -> Action {
        match self {
            Self::Release => Action::Release,
            Self::Retry => Action::Retry,
            Self::MarkApplied { next } => Action::MarkApplied { next: next.map(Name::from) },
            Self::MarkNotApplied => Action::MarkNotApplied,
            Self::MarkUndone { next } => Action::MarkUndone { next: next.map(Name::from) },
            Self::Resolve => Action::Resolve { abandoned: Vec::new() },
        }
    }
}

impl Engine {
    /// Acts on sagas in the name of `name`, which the journal records.
    pub fn operator(&self, name: impl Into<String>) -> Operator {
        let (node, name) = (self.node.clone(), clip(name.into()));
        Operator { node, name, is_application: false, seen: None, as_of: None, request_id: None }
    }

    /// Turns a saga back. A running attempt finishes first; waits and backoff are cut short.
    ///
    /// It does nothing to a saga that has turned back already, and is refused past a pivot. If a
    /// person holds the saga, they are shown the cancel, and it takes effect when their hold ends.
    pub async fn cancel(&self, id: &SagaId, reason: &str) -> Result<(), Error> {
        Operator { is_application: true, ..self.operator(APPLICATION) }.cancel(id, reason).await
    }
}

impl Operator {
    /// Acts only while the saga is as it was in the report with this [`situation`](super::Report::situation).
    /// Otherwise the action is [`Refusal::Changed`].
    #[must_use]
    pub fn seen(mut self, situation: &str) -> Self {
        self.seen = Some(situation.trim().to_ascii_lowercase());
        self
    }

    /// Carries an action out once, however often it is sent with this id. A repeat gets the same
    /// answer, a hold's token included, so make the id random. [`resume`](Self::resume) does
    /// not use it, and knows a repeat by its payload while the step waits.
    #[must_use]
    pub fn request_id(mut self, id: impl Into<String>) -> Self {
        self.request_id = Some(id.into());
        self
    }

    /// As [`Engine::cancel`], but it is refused while somebody holds the saga.
    pub async fn cancel(&self, id: &SagaId, reason: &str) -> Result<(), Error> {
        self.act(id, reason, None, Action::Cancel).await.map(drop)
    }

    /// Tries a stopped or backing-off step, or a failing listener, again now and with a fresh budget.
    pub async fn retry(&self, id: &SagaId, reason: &str) -> Result<(), Error> {
        self.act(id, reason, None, Action::Retry).await.map(drop)
    }

    /// Sends a callback to `step`, in place of one that has been lost. The saga must be waiting there.
    ///
    /// If this engine has the step's type, JSON that does not fit is [`Error::BadPayload`].
    pub async fn resume(
        &self,
        id: &SagaId,
        step: &str,
        payload: Json,
        reason: &str,
    ) -> Result<Delivery, Error> {
        let sent_by = Some(self.signature(reason)?);
        Error::check_size(
            "callback",
            payload.as_str().len(),
            self.node.settings.limits.callback_bytes,
        )?;
        let for_waiting_step = |saga: &Instance| {
            self.check(saga, ActionKind::Resume)?;
            let waiting = saga.visit().filter(|visit| visit.pause.is_some());
            let refusal =
                || Refusal::NotWaiting { waits_at: waiting.map(|it| it.step.to_string()) };
            let visit = waiting.filter(|visit| same_name(&visit.step, step)).ok_or_else(refusal)?;
            let token = visit.inherited.unwrap_or_else(|| saga.token(visit));
            Ok(Some(Callback {
                to: Some(visit.receiver()),
                sent_by: sent_by.clone(),
                ..Callback::new(token, payload.digest(), payload.clone())
            }))
        };
        match delivery::store(&self.node, id, for_waiting_step).await? {
            Route::Here(delivery) if delivery != Delivery::Unknown => Ok(delivery),
            _ => Err(Error::NotFound(id.clone())),
        }
    }

    /// Clears the callbacks that no step took, and the mismatch that a
    /// [reconciliation](Engine::reconcile) found, which is not raised again.
    pub async fn dismiss(&self, id: &SagaId, reason: &str) -> Result<(), Error> {
        self.act(id, reason, None, Action::Dismiss).await.map(drop)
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
        let random = || Uuid::from_u128(random::value()).simple().to_string();
        let repeatable = self.digest_of_request("hold token", id, ActionKind::Hold);
        let token = HoldToken(repeatable.unwrap_or_else(random));
        let hold = || self.act(id, reason, Some(&token), Action::Hold { take_over });
        match hold().await {
            // No node has met the damage, as the saga was waiting or had ended.
            Err(Error::Corrupt { reason, .. }) if self.can_show(id).await => {
                let parked = timeout(
                    self.node.settings.store_timeout,
                    unreadable::park(&self.node, id, reason),
                );
                parked.await.map_err(|_| Error::Unconfirmed)?;
                hold().await?;
            }
            held => drop(held?),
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
        let abandoned = self.act(id, reason, Some(token), exit.into_action()).await?;
        Ok(abandoned.iter().map(Name::to_string).collect())
    }

    /// Deletes one batch of this engine's sagas that settled more than `older_than` ago, with their
    /// branches. Those are the names that were given to [`saga`](crate::EngineBuilder::saga).
    ///
    /// Returns how many. Call it until that is 0. Nothing unfinished or undelivered is deleted.
    pub async fn purge(&self, older_than: Duration) -> Result<u64, Error> {
        let names = self.node.catalog.own_names();
        if names.is_empty() {
            let problem = "it has no saga of its own to purge: name them in `purge_named`";
            return Err(Error::Misconfigured(problem.to_owned()));
        }
        retention::purge_batch(&self.node, &names, older_than).await
    }

    /// As [`purge`](Self::purge), for the sagas with these stored names, whoever runs them.
    pub async fn purge_named(
        &self,
        names: &[impl AsRef<str>],
        older_than: Duration,
    ) -> Result<u64, Error> {
        let names: Vec<_> = names.iter().map(|name| name.as_ref().into()).collect();
        retention::purge_batch(&self.node, &names, older_than).await
    }

    /// Who acts and why, as the journal stores it.
    pub(super) fn signature(&self, reason: &str) -> Result<(String, String), Error> {
        Error::check_text("operator's name", self.name.trim(), usize::MAX)?;
        Error::check_text("reason", reason.trim(), usize::MAX)?;
        Ok((self.name.clone(), clip(reason.trim().to_owned())))
    }

    /// Returns the steps that a resolve abandons.
    async fn act(
        &self,
        id: &SagaId,
        reason: &str,
        token: Option<&HoldToken>,
        action: Action,
    ) -> Result<Vec<Name>, Error> {
        let signature = self.signature(reason)?;
        let request = self.digest_of_request("request", id, action.kind());
        let appended = append(&self.node, id, |saga| {
            if let Some(answer) = request.as_ref().and_then(|it| saga.requests.answer(it)) {
                return Ok((None, answer.to_vec()));
            } else if action == Action::Cancel && saga.is_turning_back() {
                return Ok((None, Vec::new()));
            }
            self.check(saga, action.kind())?;
            let (mut action, mut answer) = (action.clone(), Vec::new());
            if let Action::Resolve { abandoned } = &mut action {
                answer = saga.standing_effects();
                abandoned.clone_from(&answer);
            }
            let ((by, reason), request) = (signature.clone(), request.clone());
            let token = token.map(HoldToken::digest);
            Ok((Some(Change::Operated { by, reason, token, action, request }), answer))
        });
        appended.await
    }

    /// These are not among the machine's rules, since older journals have entries that break them.
    pub(super) fn check(&self, saga: &Instance, action: ActionKind) -> Result<(), Refusal> {
        let is_in_the_way = |hold: &&Hold| match action {
            ActionKind::Cancel => !self.is_application,
            ActionKind::Dismiss | ActionKind::Resume => hold.by != self.name,
            _ => false,
        };
        if let Some(hold) = saga.hold.as_ref().filter(is_in_the_way) {
            return Err(Refusal::HoldInTheWay { by: hold.by.clone() });
        }
        let has_changed =
            self.seen.as_ref().is_some_and(|seen| *seen != saga.situation(self.node.clock.now()))
                || self.as_of.is_some_and(|at| saga.updated_at > at);
        if has_changed { Err(Refusal::Changed) } else { Ok(()) }
    }

    /// The digests for one `purpose` say nothing about those for another.
    fn digest_of_request(
        &self,
        purpose: &str,
        saga: &SagaId,
        action: ActionKind,
    ) -> Option<String> {
        let parts = json::encode(&(purpose, saga, action, &self.name, self.request_id.as_ref()?));
        Some(blake3::hash(&parts).to_hex()[..32].to_owned())
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operator").field(&self.name).finish()
    }
}
