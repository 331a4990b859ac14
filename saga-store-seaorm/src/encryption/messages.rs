//! Encrypting a message, whose headers may hold a resume token.
//!
//! The stored message has the headers and the payload in its body, and one header that names the
//! key. A relay reads past the messages whose key it lacks by that.

use saga_core::{EncryptionError, Headers, Message};

use super::{
    Encryption, Writer,
    field::{Location, MESSAGE},
};
use crate::store::rows::stored_headers;

const KEY_NAME: &str = "saga-encrypted-with";
/// Between the headers' JSON, which has none, and the payload.
const SEPARATOR: u8 = b'\n';

fn location(message: &Message) -> Location {
    let Message { id, subject, ordering_key, .. } = message;
    MESSAGE.at(&[id.as_str().into(), subject.as_str().into(), ordering_key.as_str().into()])
}

impl Writer {
    pub fn encrypt_message(&self, message: &Message) -> Message {
        let mut stored = message.clone();
        if let Some(key) = &self.0 {
            let mut body = stored_headers(message);
            body.push(SEPARATOR);
            body.extend_from_slice(&message.payload);
            stored.payload = key.encrypt(&location(message), &body).into();
            stored.headers = Headers::from([(KEY_NAME.to_owned(), key.name().to_owned())]);
        }
        stored
    }
}

impl Encryption {
    /// Under the key of the tenant that its headers say.
    pub fn encrypt_message(&self, message: &Message) -> Result<Message, EncryptionError> {
        let business_key = self.is_on().then(|| message.business_key()).flatten();
        Ok(self.writer(business_key.as_deref())?.encrypt_message(message))
    }

    pub fn decrypt_message(&self, stored: &Message) -> Result<Message, EncryptionError> {
        let mut message = stored.clone();
        if stored.headers.len() > 1 || !stored.headers.contains_key(KEY_NAME) {
            return self.check_clear().map(|()| message);
        }
        let mut body = self.decrypt_ciphertext(&location(stored), &stored.payload)?;
        let end =
            body.iter().position(|byte| *byte == SEPARATOR).ok_or(EncryptionError::Tampered)?;
        message.payload = body.split_off(end + 1).into();
        message.headers = serde_json::from_slice(&body).map_err(|_| EncryptionError::Tampered)?;
        Ok(message)
    }
}
