//! Authentication: finds the `Caller` from a bearer token, a session cookie or the application's
//! own authorizer.

use std::time::{Duration, SystemTime};

use axum::http::{
    HeaderMap,
    header::{AUTHORIZATION, COOKIE},
    request::Parts,
};
use futures_util::future::BoxFuture;
use saga_core::Timestamp;

pub(crate) const SESSION_COOKIE: &str = "saga_session";
pub(crate) const SESSION_MAX_AGE: Duration = Duration::from_secs(12 * 3600);

/// A person or a program that may use the console.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    pub(crate) name: String,
    pub(crate) may_act: bool,
}

impl Caller {
    /// Reads sagas, but sees nothing that would resume one, and changes nothing.
    pub fn viewer(name: impl Into<String>) -> Self {
        Self { name: name.into(), may_act: false }
    }

    /// Reads sagas and acts on them. The journal records `name` with each action.
    pub fn operator(name: impl Into<String>) -> Self {
        Self { name: name.into(), may_act: true }
    }
}

/// A new token that cannot be guessed: 128 random bits, in hexadecimal.
pub fn random_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub(crate) type Authorizer = Box<dyn Fn(Parts) -> BoxFuture<'static, Option<Caller>> + Send + Sync>;

/// A token's digest, which compares in constant time.
#[derive(PartialEq)]
pub(crate) struct TokenDigest(blake3::Hash);

impl TokenDigest {
    pub fn of(token: &str) -> Self {
        Self(blake3::derive_key("saga-console token", token.trim().as_bytes()).into())
    }

    fn sign(&self, expiry: Timestamp) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), &expiry.as_millis().to_be_bytes())
    }
}

/// The ways in that a console was configured with.
#[derive(Default)]
pub(crate) struct Authenticator {
    pub tokens: Vec<(TokenDigest, Caller)>,
    pub authorizer: Option<Authorizer>,
}

impl Authenticator {
    pub async fn identify(&self, request: &Parts) -> Option<Caller> {
        let headers = &request.headers;
        let by_token = bearer(headers).and_then(|token| self.find_token(token));
        match by_token.map(|(_, caller)| caller).or_else(|| self.by_session(headers)) {
            Some(caller) => Some(caller.clone()),
            None => self.authorizer.as_ref()?(request.clone()).await,
        }
    }

    /// The value of a new session cookie, or `None` if the token is unknown.
    ///
    /// It is an expiry time signed with the token. Nothing is stored, so the session works on every
    /// node, and ends if the token changes.
    pub fn open_session(&self, token: &str) -> Option<String> {
        let (digest, _) = self.find_token(token)?;
        let expiry = Timestamp::from(SystemTime::now()) + SESSION_MAX_AGE;
        Some(format!("{}.{}", expiry.as_millis(), digest.sign(expiry)))
    }

    fn find_token(&self, token: &str) -> Option<&(TokenDigest, Caller)> {
        let offered = TokenDigest::of(token);
        self.tokens.iter().find(|(digest, _)| *digest == offered)
    }

    fn by_session(&self, headers: &HeaderMap) -> Option<&Caller> {
        cookies(headers, SESSION_COOKIE).find_map(|session| {
            let (expiry, signature) = session.split_once('.')?;
            let expiry = Timestamp::from_millis(expiry.parse().ok()?);
            let signature = blake3::Hash::from_hex(signature).ok()?;
            let (_, caller) = self.tokens.iter().find(|(key, _)| key.sign(expiry) == signature)?;
            (expiry > SystemTime::now().into()).then_some(caller)
        })
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

pub(crate) fn cookies<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    // Other applications on the host may have set cookies that are not ASCII.
    let pairs =
        headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|b| *b == b';'));
    pairs.filter_map(move |pair| {
        str::from_utf8(pair).ok()?.trim().strip_prefix(name)?.strip_prefix('=')
    })
}
