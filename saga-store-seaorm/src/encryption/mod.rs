//! Encrypts what the store writes, and decrypts what it reads.
//!
//! Only the cipher and the commands for keys need the `encryption` feature. A build without it still
//! knows an encrypted store, and treats it as a process with no keys does.

#[cfg(feature = "encryption")]
mod cipher;
pub(crate) mod field;
pub(crate) mod key;
#[cfg(feature = "encryption")]
pub(crate) mod keyring;
mod messages;
mod records;
#[cfg(feature = "encryption")]
pub(crate) mod reencrypt;
#[cfg(feature = "encryption")]
mod scan;
pub(crate) mod settings;
#[cfg(feature = "encryption")]
pub(crate) mod usage;

use std::sync::Arc;

use saga_core::EncryptionError;

use self::{
    field::Location,
    key::{Header, Key, Keys},
    settings::Settings,
};

/// What a keyed digest begins with. A plain one is hexadecimal, and so sorts before it.
const KEYED: char = 'k';

/// A process's keys, and what it knows of its store at one moment.
#[derive(Clone, Default)]
pub(crate) struct Encryption {
    keys: Option<Arc<dyn Keys>>,
    /// `None` for a store that is not encrypted.
    settings: Option<Result<Settings, EncryptionError>>,
}

/// Encrypts with one key or, in a store that is not encrypted, with none.
pub(crate) struct Writer(Option<Key>);

impl Writer {
    pub fn encrypt(&self, location: impl FnOnce() -> Location, data: &[u8]) -> Vec<u8> {
        self.0.as_ref().map_or_else(|| data.to_vec(), |key| key.encrypt(&location(), data))
    }
}

impl Encryption {
    pub fn is_on(&self) -> bool {
        self.settings.is_some()
    }

    /// Fails if this process can write no data at all.
    ///
    /// Without the common key that the store's own row is under, its own may be a wrong one. And it
    /// could not store an indexed value, so it would run a step and then lose the result.
    pub fn check_has_keys(&self) -> Result<(), EncryptionError> {
        self.settings.as_ref().and_then(|read| read.as_ref().err()).cloned().map_or(Ok(()), Err)
    }

    pub fn key_names(&self) -> Vec<String> {
        let mut names = self.keys.as_ref().map(|keys| keys.names()).unwrap_or_default();
        names.sort_unstable();
        names
    }

    /// For the data of this business key, or for data that has none.
    pub fn writer(&self, business_key: Option<&str>) -> Result<Writer, EncryptionError> {
        if !self.is_on() {
            return Ok(Writer(None));
        }
        self.check_has_keys()?;
        let keys = self.keys.as_ref().zip(business_key);
        let tenant = keys.and_then(|(keys, business_key)| keys.tenant_of(business_key));
        self.current_key(tenant.as_deref()).map(|key| Writer(Some(key)))
    }

    fn current_key(&self, tenant: Option<&str>) -> Result<Key, EncryptionError> {
        let keys = self.keys.as_ref().ok_or(EncryptionError::NoKeys)?;
        // Re-encryption knows a row's tenant only by the name of its key.
        let key = keys.current(tenant).filter(|key| key.tenant() == tenant);
        let missing = |tenant: &str| EncryptionError::NoKeyForTenant(tenant.to_owned());
        key.ok_or_else(|| tenant.map_or(EncryptionError::NoKeys, missing))
    }

    pub fn decrypt(
        &self,
        location: impl FnOnce() -> Location,
        stored: Vec<u8>,
    ) -> Result<Vec<u8>, EncryptionError> {
        match Header::parse(&stored) {
            Some(_) => self.decrypt_ciphertext(&location(), &stored),
            None => self.check_clear().map(|()| stored),
        }
    }

    /// For a value that may never be in clear.
    fn decrypt_ciphertext(
        &self,
        location: &Location,
        stored: &[u8],
    ) -> Result<Vec<u8>, EncryptionError> {
        let header = Header::parse(stored).ok_or(EncryptionError::Tampered)?;
        self.key_of(&header)?.decrypt(location, &header)
    }

    fn key_of(&self, header: &Header) -> Result<Key, EncryptionError> {
        let keys = self.keys.as_ref().ok_or(EncryptionError::NoKeys)?;
        match keys.named(header.name) {
            Some(key) if key.wrote(header) => Ok(key),
            Some(_) => Err(EncryptionError::WrongKey(header.name.to_owned())),
            None => Err(EncryptionError::MissingKey(header.name.to_owned())),
        }
    }

    /// Once a store has no clear rows left, anybody who can write to it could have made one.
    fn check_clear(&self) -> Result<(), EncryptionError> {
        match &self.settings {
            // A process without keys only shows what it reads.
            None | Some(Err(EncryptionError::NoKeys)) => Ok(()),
            Some(Ok(settings)) if settings.has_clear_rows => Ok(()),
            Some(Ok(_)) => Err(EncryptionError::Tampered),
            Some(Err(unknown)) => Err(unknown.clone()),
        }
    }

    /// What an encrypted store keeps in place of a digest, against which a reader could test guesses.
    ///
    /// Equal digests give equal results only within one `scope`.
    pub fn keyed_digest(
        &self,
        scope: impl FnOnce() -> Location,
        digest: &str,
    ) -> Result<Option<String>, EncryptionError> {
        let Some(settings) = self.settings.clone().transpose()? else { return Ok(None) };
        let mut hasher = blake3::Hasher::new_keyed(&settings.digest_key);
        let hash = hasher.update(scope().as_bytes()).update(digest.as_bytes()).finalize();
        Ok(Some(format!("{KEYED}{}", &hash.to_hex()[..31])))
    }
}
