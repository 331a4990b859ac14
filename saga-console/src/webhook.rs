//! The webhook router, which verifies a provider's HTTP callback and resumes the saga that waits
//! for it.

use std::{fmt, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::post,
};
use percent_encoding::percent_decode_str;
use saga_core::{
    Address, BoxError, Delivery, Engine, InvalidResumeToken, JsonError, ResumeToken,
    operate::format::without_values,
};
use serde_json::json;

use crate::error::HttpError;

/// A request to the [`webhook`], as it arrived.
#[non_exhaustive]
pub struct WebhookRequest {
    /// Its headers, where providers put their signatures.
    pub headers: HeaderMap,
    /// Its path below the webhook's own, and its query.
    pub uri: Uri,
    /// The token of a request to `/{token}`.
    pub path_token: Result<ResumeToken, InvalidResumeToken>,
    /// Its exact bytes.
    pub body: Bytes,
}

/// What a verified request means for a saga.
#[derive(Debug)]
pub struct Callback {
    address: Address,
    payload: saga_core::Json,
    delivery_id: Option<String>,
    harmless: bool,
}

impl Callback {
    /// Resumes the step at an [`Address`], or whichever waits for a [`ResumeToken`]. `payload` must fit
    /// the step's `resume` type.
    pub fn new(address: impl Into<Address>, payload: saga_core::Json) -> Self {
        Self { address: address.into(), payload, delivery_id: None, harmless: false }
    }

    /// Says that nobody need look at this callback if no step takes it, as with a mere status update.
    #[must_use]
    pub fn harmless_when_late(mut self) -> Self {
        self.harmless = true;
        self
    }

    /// Deduplicates by the provider's own id for this delivery, not by the payload's digest.
    #[must_use]
    pub fn delivery_id(mut self, id: impl Into<String>) -> Self {
        self.delivery_id = Some(id.into());
        self
    }
}

/// A router that takes `POST /` and `POST /{token}`, and resumes sagas with what `verify` accepts.
///
/// `verify` checks that the request is the provider's, and says what it means. An error refuses it
/// with 401, or with 400 for bad JSON and 404 for a bad token. `None` acknowledges an event that no
/// saga cares about. The answer is 200 only once the callback is stored, so a provider that repeats
/// failed deliveries loses none.
pub fn webhook<S, F>(
    engine: &Engine,
    verify: impl Fn(WebhookRequest) -> F + Send + Sync + 'static,
) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Result<Option<Callback>, BoxError>> + Send + 'static,
{
    let engine = engine.clone();
    let verify = Arc::new(verify);
    let receive = post(move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
        let last = uri.path().rsplit('/').next().unwrap_or_default();
        let path_token = percent_decode_str(last).decode_utf8_lossy().parse();
        match verify(WebhookRequest { headers, uri, path_token, body: body.clone() }).await {
            Ok(Some(callback)) => deliver(&engine, callback).await,
            Ok(None) => Json(json!({ "delivery": "ignored" })).into_response(),
            Err(error) => {
                tracing::warn!(error = %without_values(&error.to_string(), &body), "a webhook request was refused");
                refusal(&error).json()
            }
        }
    });
    Router::new().route("/", receive.clone()).route("/{resume_token}", receive)
}

/// The response never quotes the error, which could tell a forger what was wrong with the request.
fn refusal(error: &BoxError) -> HttpError {
    if error.is::<JsonError>() || error.is::<serde_json::Error>() {
        HttpError::bad_request("the body is not the JSON that was expected")
    } else if error.is::<InvalidResumeToken>() {
        HttpError::new(StatusCode::NOT_FOUND, "the request has no well-formed resume token")
    } else {
        HttpError::new(StatusCode::UNAUTHORIZED, "the request was not verified")
    }
}

async fn deliver(engine: &Engine, callback: Callback) -> Response {
    let mut resume = engine.resume_at(callback.address, callback.payload);
    if callback.harmless {
        resume = resume.harmless_when_late();
    }
    if let Some(id) = callback.delivery_id {
        resume = resume.delivery_id(id);
    }
    match resume.await {
        Ok(delivery) => {
            let known = delivery != Delivery::Unknown;
            let status = if known { StatusCode::OK } else { StatusCode::NOT_FOUND };
            (status, Json(json!({ "delivery": delivery }))).into_response()
        }
        Err(error) => HttpError::from(error).json(),
    }
}

impl fmt::Debug for WebhookRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookRequest").field("bytes", &self.body.len()).finish_non_exhaustive()
    }
}
