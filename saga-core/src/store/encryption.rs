//! Why a store that encrypts its data cannot read or write some of it.

use crate::model::failure::Printable;

/// Stored data cannot be decrypted, or new data cannot be encrypted. It names keys, and never shows one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncryptionError {
    /// The store is encrypted, and was opened without keys.
    #[error("the store is encrypted, and this process has no keys")]
    NoKeys,
    /// The data was encrypted with the key of this name.
    #[error("this process does not have the key `{}`", Printable(.0))]
    MissingKey(String),
    /// The key of this name is not the one that the data was encrypted with.
    #[error("this process has another key under the name `{}`", Printable(.0))]
    WrongKey(String),
    /// The data belongs to this tenant, for whom there is no key to write with.
    #[error("this process has no key for the tenant `{}`", Printable(.0))]
    NoKeyForTenant(String),
    /// The key is right, and the data is not what was stored in that row.
    #[error("the stored data has been changed, or copied from another row")]
    Tampered,
}

impl EncryptionError {
    /// Whether another process, or this one later, may have what it takes.
    pub fn lacks_key(&self) -> bool {
        *self != Self::Tampered
    }
}
