//! An answer that has been read to its end.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use reqwest::{
    StatusCode,
    header::{DATE, HeaderMap, RETRY_AFTER},
};
use saga_core::{Cause, Json};
use serde::de::DeserializeOwned;

use super::error::HttpError;

const MAX_BODY: usize = 16 << 20;
/// A longer `Retry-After` is more likely a mistake, such as a time where a duration belongs.
const MAX_WAIT: Duration = Duration::from_hours(24);

/// A participant's whole answer, of up to 16 MiB.
pub struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Response {
    pub(crate) fn new(status: StatusCode, headers: HeaderMap) -> Self {
        Self { status, headers, body: Vec::new() }
    }

    pub(super) async fn read(mut answer: reqwest::Response) -> Result<Self, HttpError> {
        let mut response = Self::new(answer.status(), std::mem::take(answer.headers_mut()));
        while let Some(chunk) = answer.chunk().await.map_err(HttpError::of_transport)? {
            if response.body.len() + chunk.len() > MAX_BODY {
                return Err(HttpError::new(Cause::Unknown, "the answer is over 16 MiB".to_owned()));
            }
            response.body.extend_from_slice(&chunk);
        }
        Ok(response)
    }

    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Its headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// Its body.
    pub fn bytes(&self) -> &[u8] {
        &self.body
    }

    /// Its body as JSON. The error is unknown, since the request may well have taken effect.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, HttpError> {
        Json::from_slice(&self.body).and_then(|json| json.parse()).map_err(|error| {
            HttpError::new(Cause::Unknown, format!("the answer does not fit its type: {error}"))
        })
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim())
    }

    /// Takes seconds or a date. A date counts from the server's own, as the clocks may differ.
    pub(super) fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER.as_str())?;
        let date = |text| httpdate::parse_http_date(text).ok();
        let wait = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
            Err(_) => {
                let now = self.header(DATE.as_str()).and_then(date).unwrap_or_else(SystemTime::now);
                date(text)?.duration_since(now).ok()?
            }
        };
        Some(wait.min(MAX_WAIT))
    }
}

/// Leaves out the headers and the body.
impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response").field("status", &self.status).finish_non_exhaustive()
    }
}
