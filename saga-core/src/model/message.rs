use std::{collections::BTreeMap, fmt};

use bytes::Bytes;

/// Headers by lower-case name. Values are printable ASCII.
pub type Headers = BTreeMap<String, String>;

/// A message in the outbox, or on its way through a broker.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Unique, and the same on every redelivery.
    pub id: String,
    /// Where it goes, such as `stock.reserve`.
    pub subject: String,
    /// Messages with the same ordering key, usually a saga's id, leave in the order they were queued.
    pub ordering_key: String,
    /// The envelope, or whatever else describes the payload.
    pub headers: Headers,
    /// The body.
    pub payload: Bytes,
}

/// The text cannot be a [`Message`]'s subject.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "a subject has at most 255 bytes: words of ASCII letters, digits, `-` or `_`, joined by `.`"
)]
#[non_exhaustive]
pub struct InvalidSubject;

impl Message {
    /// A message with a new id and no headers.
    ///
    /// Wildcards and white space are refused, so text in a subject cannot address anything else.
    pub fn new(
        subject: &str,
        ordering_key: &str,
        payload: impl Into<Bytes>,
    ) -> Result<Self, InvalidSubject> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(allowed);
        if subject.len() > 255 || !subject.split('.').all(is_word) {
            return Err(InvalidSubject);
        }
        Ok(Self {
            id: uuid::Uuid::now_v7().to_string(),
            subject: subject.to_owned(),
            ordering_key: ordering_key.to_owned(),
            headers: Headers::new(),
            payload: payload.into(),
        })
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
