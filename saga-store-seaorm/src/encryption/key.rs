//! Keys, where they come from, and the header that names one in front of each encrypted value.

use std::{fmt, sync::Arc};

use saga_core::EncryptionError;

use super::field::Location;

/// No JSON and no UTF-8 begins with it.
const MAGIC: &[u8] = b"\xffse1";
const MAX_NAME: usize = 128;
/// The most bytes that a header has.
pub(super) const MAX_HEADER: usize = MAGIC.len() + size_of::<Fingerprint>() + 1 + MAX_NAME;

/// Tells a wrong key from a changed value. It is derived one way, and says nothing about the key.
pub(super) type Fingerprint = [u8; 4];

/// Where a store gets its keys. [`Keyring`](crate::Keyring) is the ready one.
///
/// The store asks for each value that it reads or writes, so answer from memory. The answers may
/// change while it runs: a saga that waits for a key goes on once it is there.
pub trait Keys: Send + Sync + 'static {
    /// The key with this name, to decrypt with.
    fn named(&self, name: &str) -> Option<Key>;

    /// The names of all keys that [`named`](Self::named) can give. Each node publishes them, so that
    /// no operator takes one for destroyed.
    fn names(&self) -> Vec<String>;

    /// The key that encrypts a tenant's new data or, for `None`, data that has no tenant.
    ///
    /// The name of a tenant's key is the tenant, a `/`, and anything else. No other name has a `/`.
    fn current(&self, tenant: Option<&str>) -> Option<Key>;

    /// The tenant of the sagas, flows and messages with this business key. It must never change.
    fn tenant_of(&self, _business_key: &str) -> Option<String> {
        None
    }
}

impl<K: Keys + ?Sized> Keys for Arc<K> {
    fn named(&self, name: &str) -> Option<Key> {
        K::named(self, name)
    }

    fn names(&self) -> Vec<String> {
        K::names(self)
    }

    fn current(&self, tenant: Option<&str>) -> Option<Key> {
        K::current(self, tenant)
    }

    fn tenant_of(&self, business_key: &str) -> Option<String> {
        K::tenant_of(self, business_key)
    }
}

/// A 256-bit key and its name. Cloning it is cheap, and its `Debug` shows only the name.
#[derive(Clone)]
pub struct Key {
    name: Arc<str>,
    fingerprint: Fingerprint,
    cipher: Arc<dyn Cipher>,
}

/// Why a text or a name does not give a key. It never quotes what may be one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidKey(pub(super) String);

pub(super) trait Cipher: Send + Sync {
    /// Adds a nonce, the ciphertext and a tag to `stored`.
    fn encrypt(&self, location: &Location, data: &[u8], stored: &mut Vec<u8>);

    fn decrypt(&self, location: &Location, encrypted: &[u8]) -> Option<Vec<u8>>;
}

impl Key {
    pub(super) fn with_cipher(
        name: &str,
        fingerprint: Fingerprint,
        cipher: Arc<dyn Cipher>,
    ) -> Result<Self, InvalidKey> {
        check_name(name)?;
        Ok(Self { name: name.into(), fingerprint, cipher })
    }

    /// The name that is stored beside all that it encrypts.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn tenant(&self) -> Option<&str> {
        tenant_in(&self.name)
    }

    pub(super) fn wrote(&self, header: &Header) -> bool {
        (header.name, header.fingerprint) == (&self.name, self.fingerprint)
    }

    pub(super) fn encrypt(&self, location: &Location, data: &[u8]) -> Vec<u8> {
        let name = self.name.as_bytes();
        let mut stored = [MAGIC, &self.fingerprint, &[name.len() as u8], name].concat();
        self.cipher.encrypt(location, data, &mut stored);
        stored
    }

    pub(super) fn decrypt(
        &self,
        location: &Location,
        header: &Header,
    ) -> Result<Vec<u8>, EncryptionError> {
        self.cipher.decrypt(location, header.rest).ok_or(EncryptionError::Tampered)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.name).finish_non_exhaustive()
    }
}

pub(super) fn check_name(name: &str) -> Result<(), InvalidKey> {
    let is_word = |word: &str| {
        !word.is_empty()
            && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
    };
    if name.len() <= MAX_NAME && name.splitn(2, '/').all(is_word) {
        return Ok(());
    }
    Err(InvalidKey(format!(
        "a key's name has up to {MAX_NAME} ASCII letters, digits, `-`, `_` or `.`, such as `k1`, \
        and a tenant's has one `/`, such as `acme/k1`"
    )))
}

pub(super) fn tenant_in(key_name: &str) -> Option<&str> {
    key_name.split_once('/').map(|(tenant, _)| tenant)
}

pub(super) struct Header<'a> {
    pub name: &'a str,
    fingerprint: Fingerprint,
    rest: &'a [u8],
}

impl<'a> Header<'a> {
    /// `None` for a value in clear.
    pub fn parse(stored: &'a [u8]) -> Option<Self> {
        let (&fingerprint, rest) = stored.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (&length, rest) = rest.split_first()?;
        let (name, rest) = rest.split_at_checked(length.into())?;
        Some(Self { name: str::from_utf8(name).ok()?, fingerprint, rest })
    }
}
