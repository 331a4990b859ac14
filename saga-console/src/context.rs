//! `RequestContext`, which every handler receives: who is calling, and how to link to other pages.

use std::{ops::Deref, sync::Arc, time::Duration};

use axum::http::{HeaderName, Uri, header, request::Parts};
use saga_core::{SagaId, Timestamp, operate::Search};

use crate::{
    auth::{Caller, random_token},
    shared::Shared,
};

/// What a handler knows about its request. It dereferences to what all requests share.
#[derive(Clone)]
pub(crate) struct RequestContext {
    shared: Arc<Shared>,
    pub caller: Option<Caller>,
    /// The path that the console is mounted under, without a final slash.
    base: String,
    /// The requested path and query, relative to `base`.
    pub path_and_query: String,
    /// The Content-Security-Policy nonce. Browsers run only the styles and scripts that carry it.
    pub nonce: String,
    pub now: Timestamp,
    /// Whether its method changes nothing.
    pub is_read: bool,
    https: bool,
}

impl Deref for RequestContext {
    type Target = Arc<Shared>;

    fn deref(&self) -> &Arc<Shared> {
        &self.shared
    }
}

impl RequestContext {
    /// Authenticates the caller. `original` is the URI before any outer router stripped its prefix.
    pub async fn new(shared: Arc<Shared>, original: &Uri, request: &Parts) -> Self {
        let base = original.path().strip_suffix(request.uri.path()).unwrap_or(original.path());
        let origin = request.headers.get(header::ORIGIN);
        Self {
            caller: shared.auth.identify(request).await,
            base: base.to_owned(),
            path_and_query: request.uri.path_and_query().map_or("/", |it| it.as_str()).to_owned(),
            nonce: random_token(),
            now: shared.inspector.now(),
            is_read: request.method.is_safe(),
            https: origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:")),
            shared,
        }
    }

    /// The URL of one of the console's own paths, wherever the console is mounted.
    pub fn url(&self, path: &str) -> String {
        let is_home = path == "/" && !self.base.is_empty();
        format!("{}{}", self.base, if is_home { "" } else { path })
    }

    pub fn saga_url(&self, id: &SagaId) -> String {
        self.url(&format!("/sagas/{id}"))
    }

    pub fn search_url(&self, search: &Search) -> String {
        self.url(&format!("/sagas{}", query_string(search)))
    }

    pub fn bulk_retry_url(&self, search: &Search) -> String {
        self.url(&format!("/retry{}", query_string(search)))
    }

    /// The caller's name, or an empty one if nobody is signed in.
    pub fn caller_name(&self) -> &str {
        self.caller.as_ref().map_or("", |caller| &caller.name)
    }

    pub fn may_act(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may_act)
    }

    /// Sets a cookie for `path` and below. A `max_age` of zero deletes it.
    pub fn cookie(
        &self,
        name: &str,
        value: &str,
        path: &str,
        max_age: Duration,
    ) -> [(HeaderName, String); 1] {
        let path = self.url(path).replace(';', "%3B");
        let seconds = max_age.as_secs();
        let secure = if self.https { "; Secure" } else { "" };
        let attributes = format!("Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        [(header::SET_COOKIE, format!("{name}={value}; {attributes}"))]
    }
}

/// The search as a URL's query with its `?`, or nothing if it has no conditions.
fn query_string(search: &Search) -> String {
    let query = serde_urlencoded::to_string(search).unwrap_or_default();
    if query.is_empty() { query } else { format!("?{query}") }
}
