//! The envelope that goes with a step's request, and its encoding as HTTP or message headers.

use std::{fmt, str::FromStr, time::Duration};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{
    ids::SagaId,
    keys::{Direction, ResumeToken, StepKey},
    message::{Headers, Message},
};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
const BUSINESS_KEY: &str = "saga-business-key";

/// What a participant needs beside a request to handle it once: the step's identity and keys.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Envelope {
    /// The idempotency key of this call.
    pub key: StepKey,
    /// In a command's `revert`, the key of the call that it undoes.
    pub forward_key: Option<StepKey>,
    /// The saga that calls.
    pub saga_id: SagaId,
    /// Its business key.
    pub business_key: String,
    /// The version of its definition.
    pub definition_version: u32,
    /// The stored name of the calling step.
    pub step: String,
    /// How often the saga was at this step before.
    pub visit: u32,
    /// The attempt, from 1.
    pub attempt: u32,
    /// Whether the result of the attempt before is unknown.
    pub last_attempt_unknown: bool,
    /// How long the caller will wait for the answer.
    pub remaining: Duration,
    /// The version of the request's format.
    pub request_version: u32,
    /// The request's [digest](crate::Json::digest).
    pub request_digest: String,
    /// Where a later answer goes.
    pub resume_token: ResumeToken,
    /// The W3C trace context.
    pub traceparent: Option<String>,
}

/// Headers do not hold an [`Envelope`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EnvelopeError {
    /// A header is absent.
    #[error("the header `{0}` is missing")]
    Missing(&'static str),
    /// A header's value does not parse.
    #[error("the header `{0}` has a malformed value")]
    Malformed(&'static str),
}

impl Envelope {
    /// Whether this call does something or undoes it.
    pub fn direction(&self) -> Direction {
        if self.forward_key.is_some() { Direction::Revert } else { Direction::Forward }
    }

    /// The envelope as HTTP or message headers. Values are percent-encoded.
    pub fn to_headers(&self) -> Headers {
        let values = [
            ("idempotency-key", Some(self.key.to_string())),
            ("saga-forward-key", self.forward_key.as_ref().map(ToString::to_string)),
            ("saga-id", Some(self.saga_id.to_string())),
            (BUSINESS_KEY, Some(self.business_key.clone())),
            ("saga-version", Some(self.definition_version.to_string())),
            ("saga-step", Some(self.step.clone())),
            ("saga-visit", Some(self.visit.to_string())),
            ("saga-attempt", Some(self.attempt.to_string())),
            ("saga-last-attempt-unknown", Some(self.last_attempt_unknown.to_string())),
            ("saga-remaining-ms", Some(self.remaining.as_millis().to_string())),
            ("saga-request-version", Some(self.request_version.to_string())),
            ("saga-request-digest", Some(self.request_digest.clone())),
            ("saga-resume-token", Some(self.resume_token.to_string())),
            ("traceparent", self.traceparent.clone()),
        ];
        let header = |(name, value): (&str, Option<String>)| {
            Some((name.to_owned(), utf8_percent_encode(&value?, ESCAPED).to_string()))
        };
        values.into_iter().filter_map(header).collect()
    }

    /// Reads an envelope from headers in any letter case, such as an `http::HeaderMap`'s.
    pub fn from_headers<N: AsRef<str>, V: AsRef<[u8]>>(
        headers: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, EnvelopeError> {
        let headers = ReceivedHeaders(headers.into_iter().collect());
        Ok(Self {
            key: headers.required::<String>("idempotency-key")?.into(),
            forward_key: headers.optional::<String>("saga-forward-key")?.map(Into::into),
            saga_id: headers.required("saga-id")?,
            business_key: headers.required(BUSINESS_KEY)?,
            definition_version: headers.required("saga-version")?,
            step: headers.required("saga-step")?,
            visit: headers.required("saga-visit")?,
            attempt: headers.required("saga-attempt")?,
            last_attempt_unknown: headers.required("saga-last-attempt-unknown")?,
            remaining: Duration::from_millis(headers.required("saga-remaining-ms")?),
            request_version: headers.required("saga-request-version")?,
            request_digest: headers.required("saga-request-digest")?,
            resume_token: headers.required("saga-resume-token")?,
            traceparent: headers.optional("traceparent")?,
        })
    }
}

impl Message {
    /// The business key of the saga or flow that it belongs to, if its headers say.
    pub fn business_key(&self) -> Option<String> {
        ReceivedHeaders(Vec::from_iter(&self.headers)).required(BUSINESS_KEY).ok()
    }

    /// Says in its headers which saga or flow it belongs to. A store chooses a tenant's key by that.
    #[must_use]
    pub fn for_business_key(mut self, business_key: &str) -> Self {
        let value = utf8_percent_encode(business_key, ESCAPED).to_string();
        self.headers.insert(BUSINESS_KEY.to_owned(), value);
        self
    }
}

/// Leaves out the resume token, and the keys.
impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope")
            .field("saga_id", &self.saga_id)
            .field("step", &self.step)
            .field("visit", &self.visit)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

/// Headers as they arrived, with names in any letter case.
struct ReceivedHeaders<N, V>(Vec<(N, V)>);

impl<N: AsRef<str>, V: AsRef<[u8]>> ReceivedHeaders<N, V> {
    fn optional<T: FromStr>(&self, name: &'static str) -> Result<Option<T>, EnvelopeError> {
        let parse = |value: &V| {
            let text = str::from_utf8(value.as_ref()).ok()?.trim();
            let text = percent_decode_str(text).decode_utf8().ok()?;
            if text.is_empty() { None } else { text.parse().ok() }
        };
        let found = self.0.iter().find(|(header, _)| header.as_ref().eq_ignore_ascii_case(name));
        found.map(|(_, value)| parse(value).ok_or(EnvelopeError::Malformed(name))).transpose()
    }

    fn required<T: FromStr>(&self, name: &'static str) -> Result<T, EnvelopeError> {
        self.optional(name)?.ok_or(EnvelopeError::Missing(name))
    }
}
