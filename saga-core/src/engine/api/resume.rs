//! Sending callbacks.

use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;
use serde::Serialize;
use uuid::Uuid;

use super::{
    address::{Address, Method, Place},
    delivery::{self, MAX_DELIVERY_ID},
    engine::Engine,
    unclaimed,
};
use crate::{
    definition::{
        executor::Executor,
        markers::{Resumes, RevertResumes},
    },
    engine::{error::Error, node::Node},
    machine::mailbox::Delivery,
    model::{
        callback::{Callback, ReadAs, Receiver},
        field_spec::{FieldSpec, StepPath},
        json::{Json, JsonError},
        keys::ResumeToken,
        label::MAX_VALUE,
        loss::Reading,
    },
    store::filter::Filter,
};

/// A callback on its way to a saga. Await it to learn what became of it.
#[must_use = "a callback is sent when it is awaited"]
pub struct Resume {
    node: Arc<Node>,
    address: Address,
    payload: Result<Json, JsonError>,
    /// Whether the payload was made from the step's type.
    is_typed: bool,
    delivery_id: Option<String>,
    harmless: bool,
}

impl Engine {
    /// Sends a callback to the paused step `E`, or to the `E` that a `pause_then` named.
    ///
    /// With another step's token it is [`Error::WrongStep`].
    pub fn resume<E: Executor + Resumes<Payload: Serialize>>(
        &self,
        token: &ResumeToken,
        payload: E::Payload,
    ) -> Resume {
        Resume::typed(&self.node, Address::token::<E>(token.clone()), &payload)
    }

    /// Sends a callback to the paused `revert` of the command `E`.
    pub fn resume_revert<E: Executor + RevertResumes<Payload: Serialize>>(
        &self,
        token: &ResumeToken,
        payload: E::Payload,
    ) -> Resume {
        Resume::typed(&self.node, Address::revert_token::<E>(token.clone()), &payload)
    }

    /// Sends a callback to the step `E`, in whichever saga has
    /// [correlated](crate::StepContext::correlate) `id` with it.
    ///
    /// If none has yet, it is [kept](Delivery::Kept) within the [`Limits`](crate::Limits), since a
    /// webhook can beat the commit that stores the id.
    pub fn resume_correlated<E: Executor + Resumes<Payload: Serialize>>(
        &self,
        id: impl AsRef<str>,
        payload: E::Payload,
    ) -> Resume {
        Resume::typed(&self.node, Address::correlation::<E>(id.as_ref()), &payload)
    }

    /// [`resume_correlated`](Self::resume_correlated) for the `revert` of the command `E`.
    pub fn resume_revert_correlated<E: Executor + RevertResumes<Payload: Serialize>>(
        &self,
        id: impl AsRef<str>,
        payload: E::Payload,
    ) -> Resume {
        Resume::typed(&self.node, Address::revert_correlation::<E>(id.as_ref()), &payload)
    }

    /// Sends a callback whose payload is JSON from outside, to whichever step waits for it.
    ///
    /// JSON that does not have that step's type is [`Error::BadPayload`], and changes nothing. An
    /// engine without the saga's executors stores it unchecked; the node that runs the saga then sets
    /// it aside for a person.
    pub fn resume_json(&self, token: &ResumeToken, payload: Json) -> Resume {
        self.resume_at(token.clone().into(), payload)
    }

    /// Sends JSON from outside to an address. If that names a step, any engine checks its type.
    pub fn resume_at(&self, address: Address, payload: Json) -> Resume {
        Resume::new(&self.node, address, Ok(payload))
    }
}

impl Resume {
    fn new(node: &Arc<Node>, address: Address, payload: Result<Json, JsonError>) -> Self {
        Self {
            node: node.clone(),
            address,
            payload,
            is_typed: false,
            delivery_id: None,
            harmless: false,
        }
    }

    pub(super) fn typed(node: &Arc<Node>, address: Address, payload: &impl Serialize) -> Self {
        Self { is_typed: true, ..Self::new(node, address, Json::new(payload)) }
    }

    /// Deduplicates by the sender's own id for this delivery, not by the payload's digest.
    pub fn delivery_id(mut self, id: impl Into<String>) -> Self {
        self.delivery_id = Some(id.into());
        self
    }

    /// Says which step is meant, as [`Address::step`] does.
    pub fn step(self, name: impl Into<String>) -> Self {
        Self { address: self.address.step(name), ..self }
    }

    /// Says that nobody need look at this callback if no step takes it, as with a mere status update.
    pub fn harmless_when_late(mut self) -> Self {
        self.harmless = true;
        self
    }

    async fn send(self) -> Result<Delivery, Error> {
        let Self { node, address: address @ Address { place, method, .. }, .. } = &self;
        let payload = self.payload.clone().map_err(Error::BadPayload)?;
        Error::check_size("callback", payload.as_str().len(), node.settings.limits.callback_bytes)?;
        let id = self.delivery_id.clone().unwrap_or_else(|| payload.digest());
        Error::check_text("delivery id", &id, MAX_DELIVERY_ID)?;
        let mut callback =
            Callback { harmless: self.harmless, ..Callback::new(Uuid::nil(), id, payload) };
        if let Some(Method { receiver, takes, .. }) = method.clone() {
            (takes.check)(&callback.payload, Reading::Partial).map_err(Error::BadPayload)?;
            callback.to = Some(receiver.clone());
            callback.read_as = match self.is_typed {
                true => Some(ReadAs { receiver, part: None }),
                false => delivery::read_as(receiver, takes, &callback.payload),
            };
        }
        let step = address.step.as_deref();
        match place {
            Place::Token(token) => {
                delivery::deliver(
                    node,
                    token.saga_id(),
                    Callback { token: token.secret, ..callback },
                    step,
                )
                .await
            }
            Place::Saga { id, fields } => {
                delivery::deliver(node, id, by_step(callback, address, fields)?, step).await
            }
            Place::BusinessKey { saga, key, fields } => {
                let callback = by_step(callback, address, fields)?;
                let filter = Filter::default().business_key(key).saga(*saga);
                match node.list(&filter).await?.first() {
                    Some(row) => delivery::deliver(node, &row.id, callback, step).await,
                    None => Ok(Delivery::Unknown),
                }
            }
            Place::Correlation(id) => {
                Error::check_text("correlation id", id, MAX_VALUE)?;
                match delivery::deliver_correlated(node, id, &callback, step).await? {
                    Delivery::Unknown => unclaimed::keep(node, id, callback).await,
                    delivered => Ok(delivered),
                }
            }
        }
    }
}

/// Addresses a callback to its step among a saga's `fields`.
fn by_step(
    mut callback: Callback,
    address: &Address,
    fields: &[FieldSpec],
) -> Result<Callback, Error> {
    let Some(method) = &address.method else { return Ok(callback) };
    let mut steps = FieldSpec::steps_of(fields, method.executor);
    steps.retain(|path| {
        address.step.as_ref().is_none_or(|name| path.step == **name || path.to_string() == *name)
    });
    if steps.len() > 1 {
        return Err(Error::SeveralSteps(steps.iter().map(StepPath::to_string).collect()));
    }
    let named = || address.step.clone().unwrap_or_else(|| method.executor.to_string());
    let StepPath { branch, step } = steps.pop().ok_or_else(|| Error::NoSuchStep(named()))?;
    callback.rename_step(step.clone());
    let token = Receiver { step, direction: method.receiver.direction }.stand_in();
    Ok(Callback { token, by_step: true, branch, ..callback })
}

impl IntoFuture for Resume {
    type Output = Result<Delivery, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl fmt::Debug for Resume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resume").field("address", &self.address).finish_non_exhaustive()
    }
}
