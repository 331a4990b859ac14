//! Step keys, resume tokens and branch ids. Their derivation is part of the stored format.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    num::NonZero,
    ops::Deref,
    str::FromStr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ids::SagaId, random, rules::Rules};

/// Whether a step does its work or undoes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// The step's `process`, and its `confirm`.
    Forward,
    /// A command's `revert`, or a step of its chains.
    Revert,
}

/// The random secret of one saga instance, from which its keys derive.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seed(pub Uuid);

impl Seed {
    pub fn generate() -> Self {
        Self(Uuid::from_u128(random::value()))
    }

    pub fn key(self, step: &str, visit: u32, direction: Direction) -> Uuid {
        let purpose = match direction {
            Direction::Forward => b'f',
            Direction::Revert => b'r',
        };
        Uuid::new_v8(self.derive(purpose, step, visit))
    }

    /// The secret part of a resume token. Under older rules it is the step's key, which
    /// participants see and log.
    pub fn token(self, rules: Rules, step: &str, visit: u32, direction: Direction) -> Uuid {
        let purpose = match direction {
            _ if rules < Rules::SECRET_TOKENS => return self.key(step, visit, direction),
            Direction::Forward => b't',
            Direction::Revert => b'u',
        };
        Uuid::new_v8(self.derive(purpose, step, visit))
    }

    /// Siblings differ only in their last bytes, which keeps them together in an index.
    pub fn branch_id(self, step: &str, visit: u32, index: u32) -> SagaId {
        let mut bytes = self.derive(b'b', step, visit);
        bytes[12..].copy_from_slice(&index.to_be_bytes());
        SagaId::from_uuid(Uuid::new_v8(bytes))
    }

    /// A fork that runs again, because the database lost it, must give its branches the same keys.
    pub fn of_branch(self, branch: &SagaId) -> Self {
        Self(Uuid::from_bytes(self.derive(b's', branch.as_str(), 0)))
    }

    fn derive(self, purpose: u8, step: &str, visit: u32) -> [u8; 16] {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.0.as_bytes()).update(&[purpose]).update(&visit.to_be_bytes());
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&hasher.update(step.as_bytes()).finalize().as_bytes()[..16]);
        bytes
    }
}

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seed(..)")
    }
}

/// The idempotency key of one visit of one step, in one direction.
///
/// It is the same on every attempt, node and release. It dereferences to `str`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepKey(String, #[serde(skip)] CallId);

/// Plays no part in comparing keys.
#[derive(Clone, Copy, Default, Eq)]
struct CallId(Option<NonZero<u64>>);

impl PartialEq for CallId {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Ord for CallId {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl PartialOrd for CallId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for CallId {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl StepKey {
    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For code that receives keys: marks this one as that of one call of a handler.
    ///
    /// A barrier can then tell a second use in that call, which is a mistake, from a repeated call.
    #[must_use]
    pub fn for_one_call(self) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(1);
        Self(self.0, CallId(NonZero::new(CALLS.fetch_add(1, Relaxed))))
    }

    /// The number that [`for_one_call`](Self::for_one_call) gave it, which is unique in this process.
    pub fn call_id(&self) -> Option<u64> {
        self.1.0.map(NonZero::get)
    }
}

impl fmt::Debug for StepKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StepKey").field(&self.0).finish()
    }
}

impl From<String> for StepKey {
    fn from(key: String) -> Self {
        Self(key, CallId::default())
    }
}

impl From<&str> for StepKey {
    fn from(key: &str) -> Self {
        key.to_owned().into()
    }
}

impl Deref for StepKey {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for StepKey {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StepKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What a saga's own key format, `#[saga(key = path)]`, builds a key from.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct KeyParts<'a> {
    /// The default key: unique, stable and unguessable. A format that includes it is too.
    pub unique: &'a str,
    /// The saga's id.
    pub saga_id: &'a SagaId,
    /// The saga's business key.
    pub business_key: &'a str,
    /// The step's stored name.
    pub step: &'a str,
    /// How often the saga was at this step before.
    pub visit: u32,
    /// Whether the step is being done or undone.
    pub direction: Direction,
}

/// Addresses one pause of one saga. Its text is safe in a URL.
///
/// Whoever has it can resume the saga, so `Debug` leaves the secret part out.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ResumeToken {
    pub(crate) saga_id: SagaId,
    pub(crate) secret: Uuid,
}

/// The text is not a [`ResumeToken`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a resume token: expected the text of `step.resume_token()`")]
#[non_exhaustive]
pub struct InvalidResumeToken;

impl ResumeToken {
    /// The saga that it resumes.
    pub fn saga_id(&self) -> &SagaId {
        &self.saga_id
    }
}

impl FromStr for ResumeToken {
    type Err = InvalidResumeToken;

    fn from_str(text: &str) -> Result<Self, InvalidResumeToken> {
        let (saga_id, secret) = text.trim().split_once('.').ok_or(InvalidResumeToken)?;
        Ok(Self {
            saga_id: saga_id.parse().map_err(|_| InvalidResumeToken)?,
            secret: secret.parse().map_err(|_| InvalidResumeToken)?,
        })
    }
}

impl TryFrom<String> for ResumeToken {
    type Error = InvalidResumeToken;

    fn try_from(text: String) -> Result<Self, InvalidResumeToken> {
        text.parse()
    }
}

impl From<ResumeToken> for String {
    fn from(token: ResumeToken) -> Self {
        token.to_string()
    }
}

impl fmt::Display for ResumeToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.saga_id, self.secret.simple())
    }
}

impl fmt::Debug for ResumeToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ResumeToken({}, ..)", self.saga_id)
    }
}
