//! The side of a participant of your own, on axum.

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use saga_core::{Cause, StepError};

use crate::ERROR_CLASS;

/// Extracts the envelope that a step has sent with `send_for(&step).envelope(version)`.
///
/// ```
/// use axum::Json;
/// use saga_core::StepError;
/// use saga_http::{Envelope, Rejection};
///
/// async fn reserve(Envelope(call): Envelope, Json(items): Json<u32>) -> Result<String, Rejection> {
///     if items > 10 {
///         return Err(StepError::fatal("OUT_OF_STOCK").into());
///     }
///     Ok(format!("reserved for {}", call.business_key))
/// }
/// # let _: axum::Router = axum::Router::new().route("/", axum::routing::post(reserve));
/// ```
#[derive(Debug, Clone)]
pub struct Envelope(pub saga_core::Envelope);

impl<S: Sync> FromRequestParts<S> for Envelope {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Rejection> {
        let mut envelope = saga_core::Envelope::from_headers(&parts.headers).map_err(|error| {
            StepError::manual(format!("the participant needs the step's envelope, but {error}"))
        })?;
        envelope.key = envelope.key.for_one_call();
        Ok(Self(envelope))
    }
}

/// A handler's error, which reaches the calling step with its class and its text.
///
/// `?` makes one of a `BarrierError`, or of any other error that a step could return. The status is
/// 422 if it is fatal, 503 if it is retryable, 409 if it needs a person, and otherwise 500. The header
/// `Saga-Error` has the class, and the body has the text.
#[derive(Debug)]
pub struct Rejection(StepError);

impl<E: Into<StepError>> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let cause = self.0.cause();
        let status = match cause {
            Cause::Fatal => StatusCode::UNPROCESSABLE_ENTITY,
            Cause::Retryable => StatusCode::SERVICE_UNAVAILABLE,
            Cause::Manual => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let seconds = self.0.wait().as_millis().div_ceil(1000);
        let wait = (seconds > 0).then(|| [("retry-after", seconds.to_string())]);
        let class = [(ERROR_CLASS, cause.to_string())];
        (status, class, wait, self.0.message().to_owned()).into_response()
    }
}
