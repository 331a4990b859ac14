//! Sending a signal, and waiting for its answer.

use std::fmt;

use futures_util::future::BoxFuture;
use uuid::Uuid;

use super::{delivery::MAX_DELIVERY_ID, run::Run};
use crate::{
    definition::{
        saga::Saga,
        signal::{Accepts, Rejected},
    },
    engine::{append::append, error::Error, telemetry::metrics},
    machine::{instance::Instance, refusal::Refusal, signals::Answer},
    model::{
        Name,
        entry::{Change, SentSignal},
        json::{Json, JsonError},
        random,
    },
};

/// A signal on its way to a saga. Await it to learn whether it was applied.
#[must_use = "a signal is sent when it is awaited"]
pub struct SendSignal<S> {
    run: Run<S>,
    name: &'static str,
    payload: Result<Json, JsonError>,
    delivery_id: Option<String>,
}

impl<S: Saga> SendSignal<S> {
    pub(super) fn new<T>(run: Run<S>, signal: &T) -> Self
    where
        S: Accepts<T>,
    {
        let payload =
            S::CODEC.store(signal, Vec::new()).and_then(|(json, _)| Json::from_slice(&json));
        Self { run, name: S::SIGNAL, payload, delivery_id: None }
    }

    /// Makes the call safe to repeat: a repeat changes nothing, and gets the first one's answer.
    ///
    /// Without it, each call is another signal.
    pub fn delivery_id(mut self, id: impl Into<String>) -> Self {
        self.delivery_id = Some(id.into());
        self
    }

    /// Stores the signal unless it is a repeat, and returns it.
    pub(crate) async fn store(&self) -> Result<SentSignal, Error> {
        let node = &self.run.node;
        let payload = self.payload.clone().map_err(Error::BadPayload)?;
        Error::check_size("signal", payload.as_str().len(), node.settings.limits.callback_bytes)?;
        let unique = || Uuid::from_u128(random::value()).simple().to_string();
        let delivery = self.delivery_id.clone().unwrap_or_else(unique);
        Error::check_text("delivery id", &delivery, MAX_DELIVERY_ID)?;
        let signal = SentSignal { name: Name::new_static(self.name), delivery, payload };
        let is_repeat = append(node, self.run.id(), |saga| match saga.signals.answer(&signal) {
            Some(_) => Ok((None, true)),
            None => {
                self.check(saga).map(|()| (Some(Change::SignalSent(signal.clone().into())), false))
            }
        });
        if is_repeat.await? {
            metrics::count_duplicate("signal");
        }
        Ok(signal)
    }

    fn check(&self, saga: &Instance) -> Result<(), Error> {
        let runs = self.run.node.catalog.definition(saga.graph_id);
        if runs.is_some_and(|version| version.state.id != std::any::TypeId::of::<S::State>()) {
            let why = format!("version {} of the saga has another state type", saga.graph.version);
            return Err(Error::SignalRejected(Rejected::because(why)));
        }
        if saga.signals.has_room() { Ok(()) } else { Err(Error::TooManySignals) }
    }

    async fn send(self) -> Result<(), Error> {
        let signal = self.store().await?;
        let is_answered = |saga: &Instance| saga.signals.answer(&signal) != Some(&Answer::Pending);
        let journal = self.run.until_any_commit(is_answered).await?;
        match journal.instance.signals.answer(&signal) {
            Some(Answer::Applied) => Ok(()),
            Some(Answer::Rejected(why)) => Err(Error::SignalRejected(Rejected(why.clone()))),
            Some(Answer::Ended) => Err(Refusal::Finished(journal.instance.status()).into()),
            // The database has lost it in a failover.
            Some(Answer::Pending) | None => Err(Error::Unconfirmed),
        }
    }
}

impl<S: Saga> IntoFuture for SendSignal<S> {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl<S> fmt::Debug for SendSignal<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendSignal").field("signal", &self.name).finish_non_exhaustive()
    }
}
