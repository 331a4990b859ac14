//! A message, as steps send it, the outbox stores it and a transport carries it.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;

use super::subject::{InvalidSubject, Subject};

/// Headers by lower-case name. Values are printable ASCII.
pub type Headers = BTreeMap<String, String>;

/// A message in the outbox, or on its way through a broker.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Unique, and the same on every redelivery.
    pub id: String,
    /// Where it goes, such as `stock.reserve`.
    pub subject: Subject,
    /// Messages with the same ordering key, usually a saga's id, leave in the order they were queued.
    pub ordering_key: String,
    /// The envelope, or whatever else describes the payload.
    pub headers: Headers,
    /// The body.
    pub payload: Bytes,
}

impl Message {
    /// A message with a new id and no headers.
    ///
    /// It fails if the text is not a [`Subject`].
    pub fn new(
        subject: &str,
        ordering_key: &str,
        payload: impl Into<Bytes>,
    ) -> Result<Self, InvalidSubject> {
        Ok(Self::with_subject(subject.parse()?, ordering_key, payload))
    }

    /// Like [`new`](Self::new), for a subject that is already parsed.
    pub fn with_subject(subject: Subject, ordering_key: &str, payload: impl Into<Bytes>) -> Self {
        Self {
            id: uuid::Uuid::now_v7().to_string(),
            subject,
            ordering_key: ordering_key.to_owned(),
            headers: Headers::new(),
            payload: payload.into(),
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("id", &self.id)
            .field("subject", &self.subject)
            .finish_non_exhaustive()
    }
}
