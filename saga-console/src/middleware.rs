//! The middleware around every route: who may come in, and how errors and headers go out.

use std::{ops::Deref, sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{OriginalUri, Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use saga_core::{SagaId, Timestamp};

use crate::{
    auth::{Caller, random_token},
    console::Shared,
    error::HttpError,
    pages,
};

/// One request: the console, where it is mounted, and who is calling.
#[derive(Clone)]
pub(crate) struct RequestContext {
    shared: Arc<Shared>,
    pub caller: Option<Caller>,
    /// The path that the console is mounted under, without a final slash.
    base: String,
    /// The path and query under that.
    pub here: String,
    /// Marks the page's own style and script, the only ones that a browser will run.
    pub nonce: String,
    pub now: Timestamp,
    https: bool,
}

impl Deref for RequestContext {
    type Target = Arc<Shared>;

    fn deref(&self) -> &Arc<Shared> {
        &self.shared
    }
}

impl RequestContext {
    pub fn url(&self, path: &str) -> String {
        let is_home = path == "/" && !self.base.is_empty();
        format!("{}{}", self.base, if is_home { "" } else { path })
    }

    pub fn saga_url(&self, id: &SagaId) -> String {
        self.url(&format!("/sagas/{id}"))
    }

    pub fn name(&self) -> &str {
        self.caller.as_ref().map_or("", |caller| &caller.name)
    }

    pub fn may_act(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may_act)
    }

    /// Sets a cookie for `path` and below. One that lasts no time is deleted.
    pub fn cookie(
        &self,
        name: &str,
        value: &str,
        path: &str,
        lasts: Duration,
    ) -> [(HeaderName, String); 1] {
        let (path, seconds) = (self.url(path).replace(';', "%3B"), lasts.as_secs());
        let secure = if self.https { "; Secure" } else { "" };
        let attributes = format!("Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        [(header::SET_COOKIE, format!("{name}={value}; {attributes}"))]
    }
}

/// Identifies the caller, renders a [`HttpError`] as a page or as JSON, and adds the safety headers.
pub(crate) async fn with_context(
    State(shared): State<Arc<Shared>>,
    OriginalUri(original): OriginalUri,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let origin = parts.headers.get(header::ORIGIN);
    let ctx = RequestContext {
        caller: shared.auth.identify(&parts).await,
        base: original.path().strip_suffix(parts.uri.path()).unwrap_or(original.path()).to_owned(),
        here: parts.uri.path_and_query().map_or("/", |here| here.as_str()).to_owned(),
        nonce: random_token(),
        now: shared.inspector.now(),
        https: origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:")),
        shared,
    };
    parts.extensions.insert(ctx.clone());
    let mut response = next.run(Request::from_parts(parts, body)).await;
    if let Some(error) = response.extensions_mut().remove::<HttpError>() {
        response = if ctx.here.starts_with("/api/") {
            error.json()
        } else {
            (error.status, pages::error_page(&ctx, &error)).into_response()
        };
    }
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'; img-src data:; \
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

/// Lets callers read, and operators do the rest.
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
        Ok(next.run(request).await)
    }
}
