//! The two layers around the routes: one builds a request's context, and one authorizes it.
//!
//! `with_context` wraps every route. `authorize` runs inside it, and wraps all but signing in
//! and out.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{OriginalUri, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::{context::RequestContext, error::HttpError, pages::error_page, shared::Shared};

/// Gives the request its [`RequestContext`]. In the response, renders an [`HttpError`] as a page or
/// as JSON, and adds the security headers.
pub(crate) async fn with_context(
    State(shared): State<Arc<Shared>>,
    OriginalUri(original): OriginalUri,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let ctx = RequestContext::new(shared, &original, &parts).await;
    parts.extensions.insert(ctx.clone());
    let mut response = next.run(Request::from_parts(parts, body)).await;
    if let Some(error) = response.extensions_mut().remove::<HttpError>() {
        response = if ctx.path_and_query.starts_with("/api/") {
            error.json()
        } else {
            (error.status, error_page(&ctx, &error)).into_response()
        };
    }
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'; img-src data:; \
         connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
        ctx.nonce
    );
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy.as_str()),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    (headers, response).into_response()
}

/// Any authenticated caller may read. Only an operator may use a method that changes something.
pub(crate) async fn authorize(
    Extension(ctx): Extension<RequestContext>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    if ctx.caller.is_none() {
        Err(HttpError::new(StatusCode::UNAUTHORIZED, "the console needs a valid token"))
    } else if !request.method().is_safe() && !ctx.may_act() {
        Err(HttpError::new(StatusCode::FORBIDDEN, "a viewer cannot act on sagas"))
    } else {
        tokio::select! {
            response = next.run(request) => Ok(response),
            cause = ctx.engine.store_outage() => {
                let doubt = if ctx.is_read { "" } else {
                    ". The action may or may not have been done: look at its history once the database is back"
                };
                let message = format!("the database is out of reach ({cause}){doubt}");
                Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message))
            }
        }
    }
}
