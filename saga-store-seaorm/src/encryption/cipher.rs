//! XChaCha20-Poly1305, whose nonces are long enough to be random however much one key encrypts.

use std::sync::Arc;

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305, XNonce,
    aead::{Aead, Generate, Payload},
};

use super::{
    field::Location,
    key::{Cipher, InvalidKey, Key},
};

impl Key {
    /// A key of 32 random bytes, under a name such as `k1`, or `acme/k1` for a tenant.
    pub fn new(name: &str, secret: &[u8; 32]) -> Result<Self, InvalidKey> {
        let [a, b, c, d, ..] = blake3::derive_key("saga-store-seaorm key fingerprint 1", secret);
        Self::with_cipher(name, [a, b, c, d], Arc::new(XChaCha20Poly1305::new(secret.into())))
    }
}

/// From the operating system.
pub(super) fn random_secret() -> [u8; 32] {
    chacha20poly1305::Key::generate().into()
}

impl Cipher for XChaCha20Poly1305 {
    fn encrypt(&self, location: &Location, data: &[u8], stored: &mut Vec<u8>) {
        let nonce = XNonce::generate();
        let encrypted =
            Aead::encrypt(self, &nonce, Payload { msg: data, aad: location.as_bytes() });
        let encrypted = encrypted.expect("the cipher takes up to 256 GiB");
        stored.reserve_exact(nonce.len() + encrypted.len());
        stored.extend_from_slice(&nonce);
        stored.extend_from_slice(&encrypted);
    }

    fn decrypt(&self, location: &Location, encrypted: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = encrypted.split_first_chunk::<24>()?;
        Aead::decrypt(self, nonce.into(), Payload { msg, aad: location.as_bytes() }).ok()
    }
}
