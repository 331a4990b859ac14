//! Routes a participant's reply back to the paused step.
//!
//! The relay adds the reply subject to each request, the participant sends its reply there with the
//! request's resume token, and [`ReplyHandler`] resumes the saga with it.

use std::sync::Arc;

use async_trait::async_trait;
use saga_core::{
    Delivery, Engine, Envelope, Error, Json, Message, ResumeToken, Subject, operate::Withheld,
};

use super::handler::{ConsumerSettings, Handler, HandlerError, Route};
use crate::{
    error::DatabaseError,
    sql::{Db, Fields},
};

/// What the subjects of replies begin with.
pub(super) const REPLIES: &str = "replies.";

const REPLY_TO: &str = "saga-reply-to";
const TOKEN: &str = "saga-resume-token";
const IN_REPLY_TO: &str = "saga-in-reply-to";

/// Replies share the engine's group commit, so it pays to deliver many at once.
const REPLY_CONCURRENCY: usize = 256;

/// The database's reply subject. If it has none yet, one is named after `service`.
pub(super) async fn subject(db: &Arc<Db>, service: &str) -> Result<Subject, DatabaseError> {
    let get_or_insert = async |db: Arc<Db>, proposed: String| {
        let insert = db.sql("INSERT INTO {reply_subject} (id, subject) VALUES (1, ?) ");
        let unless_exists = db.names.dialect.on_conflict("id", &["id"]);
        db.write(insert.bind(proposed).push(&unless_exists).build()).await?;
        let row = db.read(db.sql("SELECT subject FROM {reply_subject}")).await?.pop();
        let damaged = || DatabaseError::damaged("reply subject");
        let stored: String = Fields::of(&row.ok_or_else(damaged)?).get()?;
        stored.parse().map_err(|_| damaged())
    };
    let proposed = format!("{REPLIES}{service}");
    db.detached(move |db| get_or_insert(db, proposed.clone())).await
}

/// Adds the reply subject to `message`, if it is a step's request and names none.
pub(crate) fn address_reply(message: &mut Message, subject: &Subject) {
    if message.headers.contains_key(TOKEN) && !message.subject.starts_with(REPLIES) {
        message.headers.entry(REPLY_TO.to_owned()).or_insert_with(|| subject.to_string());
    }
}

/// The reply to `request`, still without its payload.
pub(super) fn reply_to(request: &Message, envelope: &Envelope) -> Result<Message, HandlerError> {
    let subject = match request.headers.get(REPLY_TO).map(|text| text.parse::<Subject>()) {
        Some(Ok(subject)) if subject.starts_with(REPLIES) => subject,
        _ => {
            let cause = format!("the header `{REPLY_TO}` does not name a subject of replies");
            return Err(HandlerError::Permanent(cause));
        }
    };
    let mut reply = Message::with_subject(subject, envelope.saga_id.as_str(), "")
        .for_business_key(&envelope.business_key);
    reply.headers.insert(TOKEN.to_owned(), envelope.resume_token.to_string());
    reply.headers.insert(IN_REPLY_TO.to_owned(), request.subject.to_string());
    Ok(reply)
}

/// Resumes the saga that each reply is for.
pub(super) struct ReplyHandler(Engine);

impl ReplyHandler {
    pub fn route(
        engine: Engine,
        subject: &Subject,
        settings: ConsumerSettings,
    ) -> (Route, ConsumerSettings) {
        let route = Route {
            consumer: "engine".to_owned(),
            subject: subject.clone(),
            handler: Arc::new(Self(engine)),
        };
        (route, ConsumerSettings { concurrency: REPLY_CONCURRENCY, ..settings })
    }
}

#[async_trait]
impl Handler for ReplyHandler {
    async fn handle(&self, message: &Message, _: &ConsumerSettings) -> Result<(), HandlerError> {
        let header = |name| {
            let missing = || HandlerError::Permanent(format!("the reply has no header `{name}`"));
            message.headers.get(name).ok_or_else(missing)
        };
        let token: ResumeToken =
            header(TOKEN)?.parse().map_err(|error| HandlerError::permanent(TOKEN, error))?;
        let payload = Json::from_slice(&message.payload)
            .map_err(|error| HandlerError::permanent("the reply is not JSON", error))?;
        // A participant always gives the same reply for a key, so its subject serves as the
        // delivery id, and a repeated reply is dropped as a duplicate.
        let reply = self.0.resume_json(&token, payload).delivery_id(header(IN_REPLY_TO)?);
        // A saga that has given the step up undoes it through the same barrier.
        match reply.harmless_when_late().await {
            // As a dead letter, the reply would bring an erased saga's data back.
            Ok(Delivery::Unknown) => match self.0.inspector().report(token.saga_id()).await {
                Ok(report) if matches!(report.withheld, Some(Withheld::Erased(_))) => Ok(()),
                Err(error @ Error::Unavailable(_)) => Err(HandlerError::Transient(error.to_string())),
                _ => Err(HandlerError::Permanent("no saga here issued the reply's token".to_owned())),
            },
            Ok(_) => Ok(()),
            Err(
                error @ (Error::Unavailable(_)
                | Error::Unconfirmed
                | Error::Contended
                | Error::ShutDown
                | Error::TooNew(_)
                | Error::Encryption { .. }
                // A newer process may be able to read it.
                | Error::BadPayload(_)
                | Error::TooManyCallbacks),
            ) => Err(HandlerError::Transient(error.to_string())),
            Err(error) => Err(HandlerError::Permanent(error.to_string())),
        }
    }
}
