//! How a participant's reply finds its way back to the paused step.

use std::sync::Arc;

use async_trait::async_trait;
use saga_core::{Delivery, Engine, Envelope, Error, Json, Message, Subject};

use super::{
    consumer::{Handler, Route, Settings},
    error::Setback,
};
use crate::{
    error::DatabaseError,
    sql::{Column, Db, Fields, Table, Type},
};

/// What the subjects of replies begin with.
pub(super) const REPLIES: &str = "replies.";

const REPLY_TO: &str = "saga-reply-to";
const TOKEN: &str = "saga-resume-token";
const IN_REPLY_TO: &str = "saga-in-reply-to";

/// Replies share the engine's group commit, so it pays to deliver many at once.
const REPLIES_AT_ONCE: usize = 256;

/// Its one row is named after the first service to use these tables. Whichever relay then sends a
/// request, its reply comes to an engine on the same tables.
pub(crate) const REPLY_SUBJECT: Table = Table {
    name: "reply_subject",
    columns: &[Column::new("id", Type::Integer), Column::new("subject", Type::Name(255))],
    primary_key: "id",
    indexes: &[],
};

pub(super) async fn subject(db: &Arc<Db>, service: &str) -> Result<Subject, DatabaseError> {
    let settle = async |db: Arc<Db>, proposed: String| {
        let insert = db.sql("INSERT INTO {reply_subject} (id, subject) VALUES (1, ?) ");
        let unless_there = db.names.dialect.on_conflict("id", &["id"]);
        db.write(insert.bind(proposed).push(&unless_there).build()).await?;
        let row = db.read(db.sql("SELECT subject FROM {reply_subject}")).await?.pop();
        let damaged = || DatabaseError::damaged("reply subject");
        let stored: String = Fields::of(&row.ok_or_else(damaged)?).get()?;
        stored.parse().map_err(|_| damaged())
    };
    let proposed = format!("{REPLIES}{service}");
    db.detached(move |db| settle(db, proposed.clone())).await
}

/// Tells a step's request where its reply goes.
pub(crate) fn address_reply(message: &mut Message, subject: &Subject) {
    if message.headers.contains_key(TOKEN) && !message.subject.starts_with(REPLIES) {
        message.headers.entry(REPLY_TO.to_owned()).or_insert_with(|| subject.to_string());
    }
}

/// The reply to `request`, still without its payload.
pub(super) fn answer_to(request: &Message, envelope: &Envelope) -> Result<Message, Setback> {
    let subject = request.headers.get(REPLY_TO).filter(|subject| subject.starts_with(REPLIES));
    let answer = subject.and_then(|to| Message::new(to, envelope.saga_id.as_str(), "").ok());
    let mut answer = answer.ok_or_else(|| {
        Setback::Lasting(format!("the header `{REPLY_TO}` does not name a subject of replies"))
    })?;
    answer.headers.insert(TOKEN.to_owned(), envelope.resume_token.to_string());
    answer.headers.insert(IN_REPLY_TO.to_owned(), request.subject.to_string());
    Ok(answer)
}

pub(super) struct Replies(Engine);

impl Replies {
    pub fn route(engine: Engine, subject: &Subject, settings: Settings) -> (Route, Settings) {
        let route = Route {
            consumer: "engine".to_owned(),
            subject: subject.clone(),
            handler: Arc::new(Self(engine)),
        };
        (route, Settings { concurrency: REPLIES_AT_ONCE, ..settings })
    }
}

#[async_trait]
impl Handler for Replies {
    async fn handle(&self, message: &Message, _: &Settings) -> Result<(), Setback> {
        let header = |name| {
            let missing = || Setback::Lasting(format!("the reply has no header `{name}`"));
            message.headers.get(name).ok_or_else(missing)
        };
        let token = header(TOKEN)?.parse().map_err(|error| Setback::lasting(TOKEN, error))?;
        let payload = Json::from_slice(&message.payload)
            .map_err(|error| Setback::lasting("the reply is not JSON", error))?;
        // A participant has one answer for a key, however often it is asked.
        match self.0.resume_json(&token, payload).delivery_id(header(IN_REPLY_TO)?).await {
            Ok(Delivery::Unknown) => {
                Err(Setback::Lasting("no saga here issued the reply's token".to_owned()))
            }
            Ok(_) => Ok(()),
            Err(
                error @ (Error::Unavailable(_)
                | Error::Unconfirmed
                | Error::Contended
                | Error::ShutDown
                | Error::TooManyCallbacks),
            ) => Err(Setback::Passing(error.to_string())),
            Err(error) => Err(Setback::Lasting(error.to_string())),
        }
    }
}
