//! Delivering callbacks.

use std::fmt;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::engine::Engine;
use crate::{
    definition::markers::{Resumes, RevertResumes},
    engine::{append::append, error::Error, node::Node, telemetry::metrics},
    machine::{
        instance::{Instance, Task},
        mailbox::Delivery,
    },
    model::{
        entry::Change,
        graph::StepKind,
        json::{Json, JsonError},
        keys::ResumeToken,
    },
};

const MAX_DELIVERY_ID: usize = 255;

/// A callback on its way to a saga. Await it to learn what became of it.
#[must_use = "a callback is sent when it is awaited"]
pub struct Resume {
    engine: Engine,
    token: ResumeToken,
    payload: Result<Json, JsonError>,
    delivery_id: Option<String>,
}

impl Engine {
    /// Sends a callback to the paused step `E`, or to the `E` that a `pause_then` named.
    pub fn resume<E: Resumes<Payload: Serialize>>(
        &self,
        token: &ResumeToken,
        payload: E::Payload,
    ) -> Resume {
        self.callback(token, Json::new(&payload))
    }

    /// Sends a callback to the paused `revert` of the command `E`.
    pub fn resume_revert<E: RevertResumes<Payload: Serialize>>(
        &self,
        token: &ResumeToken,
        payload: E::Payload,
    ) -> Resume {
        self.callback(token, Json::new(&payload))
    }

    /// Sends a callback whose payload is JSON from outside, to whichever step waits for it.
    ///
    /// JSON that does not have that step's type is [`Error::BadPayload`], and changes nothing. An
    /// engine without the saga's executors stores it unchecked; the node that runs the saga then sets
    /// it aside and raises `on_needs_attention`.
    pub fn resume_json(&self, token: &ResumeToken, payload: Json) -> Resume {
        self.callback(token, Ok(payload))
    }

    fn callback(&self, token: &ResumeToken, payload: Result<Json, JsonError>) -> Resume {
        Resume { engine: self.clone(), token: token.clone(), payload, delivery_id: None }
    }
}

impl Resume {
    /// Deduplicates by the sender's own id for this delivery, not by the payload's digest.
    pub fn delivery_id(mut self, id: impl Into<String>) -> Self {
        self.delivery_id = Some(id.into());
        self
    }

    async fn send(self) -> Result<Delivery, Error> {
        let node = &self.engine.node;
        let ResumeToken { saga_id, secret: token } = self.token;
        let payload = self.payload.map_err(Error::BadPayload)?;
        Error::check_size("callback", payload.as_str().len(), node.settings.limits.callback_bytes)?;
        let delivery = self.delivery_id.unwrap_or_else(|| payload.digest());
        Error::check_text("delivery id", &delivery, MAX_DELIVERY_ID)?;
        let appended = append(node, &saga_id, |saga| {
            let answer = saga.classify_callback(token, &delivery);
            match answer {
                Delivery::Duplicate | Delivery::Unknown => return Ok((None, answer)),
                _ if !saga.mailbox.has_room_for(answer) => return Err(Error::TooManyCallbacks),
                Delivery::Accepted => {
                    check_type(node, saga, &payload).map_err(Error::BadPayload)?
                }
                Delivery::Stale => {}
            }
            let delivery = delivery.clone();
            let payload = payload.clone();
            Ok((Some(Change::Callback { token, delivery, payload }), answer))
        });
        match appended.await {
            Err(Error::NotFound(_)) => Ok(Delivery::Unknown),
            Ok(Delivery::Duplicate) => {
                metrics::count_duplicate("callback");
                Ok(Delivery::Duplicate)
            }
            Ok(Delivery::Stale) => {
                tracing::warn!(saga.id = %saga_id, "a callback came after its step was over");
                metrics::count_stale_callback();
                Ok(Delivery::Stale)
            }
            other => other,
        }
    }
}

/// Checks the payload against the current step's type. A step that has not paused yet may still
/// `pause_then` into a successor, so then a successor's type will do too.
fn check_type(node: &Node, saga: &Instance, payload: &Json) -> Result<(), JsonError> {
    let (Some(definition), Some(visit)) = (node.catalog.definition(saga.graph_id), saga.visit())
    else {
        return Ok(());
    };
    let Some(step) = definition.step(&visit.step) else { return Ok(()) };
    if visit.task == Task::Revert && visit.kind == StepKind::Command {
        return (step.bound.revert_takes)(payload);
    }
    (step.bound.takes)(payload).or_else(|error| {
        if visit.pause.is_some() && !saga.running {
            return Err(error);
        }
        let declared = saga.graph.step(&visit.step);
        let mut successors =
            declared.iter().flat_map(|step| &step.next).filter_map(|next| definition.step(next));
        successors.any(|next| (next.bound.takes)(payload).is_ok()).then_some(()).ok_or(error)
    })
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
        f.debug_struct("Resume").field("token", &self.token).finish_non_exhaustive()
    }
}
