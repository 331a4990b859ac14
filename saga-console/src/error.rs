//! `HttpError`, the error of every handler, and the HTTP status of each kind of failure.

use axum::{
    Extension, Json,
    extract::rejection::{FormRejection, JsonRejection, PathRejection, QueryRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use saga_core::{Error, operate::SearchError};

/// Why a request failed. It travels in the response's extensions to the `with_context` middleware,
/// which renders it as a page or as JSON.
#[derive(Debug, Clone)]
pub(crate) struct HttpError {
    pub status: StatusCode,
    pub message: String,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn json(self) -> Response {
        (self.status, Json(serde_json::json!({ "error": self.message }))).into_response()
    }
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NotFound(_) | Error::NoSuchService { .. } => StatusCode::NOT_FOUND,
            Error::Refused(_)
            | Error::WrongStep { .. }
            | Error::NoSuchStep(_)
            | Error::SeveralSteps(_)
            | Error::SeveralBranches(_) => StatusCode::CONFLICT,
            Error::Erased(_) => StatusCode::GONE,
            Error::Empty(_) => StatusCode::BAD_REQUEST,
            Error::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Error::BadPayload(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::TooManyCallbacks | Error::TooManyUnclaimed => StatusCode::TOO_MANY_REQUESTS,
            Error::Unavailable(_)
            | Error::Unconfirmed
            | Error::Contended
            | Error::Overloaded
            | Error::ShutDown
            | Error::Encryption { .. }
            | Error::TooNew(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<SearchError> for HttpError {
    fn from(error: SearchError) -> Self {
        match error {
            SearchError::Engine(error) => error.into(),
            invalid => Self::bad_request(invalid),
        }
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for HttpError {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text())
            }
        }
    )*};
}

from_rejections!(FormRejection, JsonRejection, PathRejection, QueryRejection);

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}

/// An extractor's result. The handler applies `?`, so that a rejection becomes an [`HttpError`] and
/// not axum's plain-text response.
pub(crate) type Extracted<T> = Result<T, <T as axum::extract::FromRequestParts<()>>::Rejection>;
/// [`Extracted`] for a request's body.
pub(crate) type ExtractedBody<T> = Result<T, <T as axum::extract::FromRequest<()>>::Rejection>;
