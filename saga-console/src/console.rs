//! The `Console` builder, which checks the configuration and assembles the routes and middleware.

use std::{fmt, sync::Arc};

use axum::{
    Router,
    http::request::Parts,
    middleware::{from_fn, from_fn_with_state},
};
use saga_core::{
    Engine,
    operate::{FlowInspector, FlowSource},
};
use tower_http::csrf::CsrfLayer;

use crate::{
    api,
    auth::{Authenticator, Caller, TokenDigest},
    middleware::{authorize, with_context},
    pages,
    shared::Shared,
};

const MIN_TOKEN_LENGTH: usize = 16;

/// Builds the router of the operator pages and the JSON API.
///
/// Every request needs a [`token`](Self::token), or must be accepted by an
/// [`authorizer`](Self::authorizer).
#[must_use]
pub struct Console {
    engine: Engine,
    tokens: Vec<(Caller, String)>,
    auth: Authenticator,
    flows: Option<FlowInspector>,
}

/// The console would be unsafe or useless as configured.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// There is neither a token nor an authorizer.
    #[error("nobody could use the console: give it a `token` or an `authorizer`")]
    NoAccess,
    /// This caller's token could be guessed, or does not fit in a header.
    #[error(
        "the token of `{0}` must have at least {MIN_TOKEN_LENGTH} characters, all printable ASCII"
    )]
    WeakToken(String),
    /// This caller has the token of an earlier one.
    #[error("`{0}` has the same token as another caller")]
    SharedToken(String),
}

impl Console {
    /// A console for every saga in the engine's store.
    pub fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            tokens: Vec::new(),
            auth: Authenticator::default(),
            flows: None,
        }
    }

    /// Lets whoever has `token` in as `caller`: by the sign-in page, or as a `Bearer` token.
    pub fn token(mut self, caller: Caller, token: impl Into<String>) -> Self {
        self.tokens.push((caller, token.into()));
        self
    }

    /// Asks the application about each request that has none of the tokens. `None` refuses it.
    ///
    /// It gets the request's headers, and the extensions that outer middleware has added.
    pub fn authorizer<F>(mut self, authorize: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Caller>> + Send + 'static,
    {
        self.auth.authorizer = Some(Box::new(move |request| Box::pin(authorize(request))));
        self
    }

    /// Shows choreographed flows too, such as those of `SeaOrmStore::flows`.
    pub fn flows(mut self, source: impl FlowSource) -> Self {
        self.flows = Some(FlowInspector::new(source));
        self
    }

    /// The router, to serve alone or to nest under any path.
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Result<Router<S>, ConfigError> {
        let Self { engine, tokens, mut auth, flows } = self;
        for (caller, token) in tokens {
            let token = token.trim();
            let digest = TokenDigest::of(token);
            if token.len() < MIN_TOKEN_LENGTH
                || !token.bytes().all(|byte| (b' '..=b'~').contains(&byte))
            {
                return Err(ConfigError::WeakToken(caller.name));
            } else if auth.tokens.iter().any(|(taken, _)| *taken == digest) {
                return Err(ConfigError::SharedToken(caller.name));
            }
            auth.tokens.push((digest, caller));
        }
        if auth.tokens.is_empty() && auth.authorizer.is_none() {
            return Err(ConfigError::NoAccess);
        }
        let shared = Arc::new(Shared::new(engine, auth, flows));
        Ok(pages::routes()
            .merge(api::routes())
            .route_layer(from_fn(authorize))
            .merge(pages::session_routes())
            .route_layer(from_fn_with_state(shared, with_context))
            .route_layer(CsrfLayer::new())
            .with_state(()))
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console").finish_non_exhaustive()
    }
}
