//! Encrypting the engine's writes, and decrypting its records.

use bytes::Bytes;
use saga_core::{
    EncryptionError, SagaId,
    store::{Label, QueuedBranchMessage, Record, StoredState, Write},
};

use super::{
    Encryption,
    field::{BRANCH_MESSAGE, CHECKPOINT, ENTRY, Field, Location, STATE, TERM},
    key::{Header, MAX_HEADER, tenant_in},
};
use crate::{
    connections::Role,
    error::DatabaseError,
    sql::{Db, Fields},
};

fn in_record(field: &Field, saga: &str, seq: u32, record_id: i64) -> Location {
    field.at(&[saga.into(), i64::from(seq).into(), record_id.into()])
}

impl Encryption {
    /// The write as it is to be stored.
    pub fn encrypt_write(&self, write: &Write) -> Result<Write, EncryptionError> {
        let mut stored = write.clone();
        // A write without data needs no key.
        let writer = self.writer(write.business_key.as_deref());
        let writer = || writer.as_ref().map_err(Clone::clone);
        for append in stored.appends.iter_mut().filter(|it| !it.record.reports_missing_key()) {
            let (writer, saga) = (writer()?, append.saga_id.as_str());
            let Record { seq, id, entry, state, checkpoint, .. } = &mut append.record;
            let fields = [
                (&ENTRY, Some(entry)),
                (&STATE, state.as_mut()),
                (&CHECKPOINT, checkpoint.as_mut()),
            ];
            for (field, data) in fields {
                if let Some(data) = data {
                    *data = writer.encrypt(|| in_record(field, saga, *seq, *id), data).into();
                }
            }
        }
        for (to, body) in &mut stored.branch_messages {
            *body = writer()?.encrypt(|| BRANCH_MESSAGE.at(&[to.as_str().into()]), body).into();
        }
        for message in &mut stored.consumed {
            message.body = message.ciphertext.take().unwrap_or_else(|| message.body.clone());
        }
        for message in &mut stored.messages {
            *message = writer()?.encrypt_message(message);
        }
        for label in stored.labels.iter_mut().filter(|label| !label.is_exclusive) {
            *label = self.keyed_label(label)?;
        }
        // Either form may be stored.
        for label in write.old_labels.iter().filter(|label| !label.is_exclusive) {
            stored.old_labels.push(self.keyed_label(label)?);
        }
        Ok(stored)
    }

    /// A correlation id keeps its plain digest, since two forms of it could not be kept unique.
    fn keyed_label(&self, label: &Label) -> Result<Label, EncryptionError> {
        let mut keyed = label.clone();
        keyed.term = self.keyed_term(&label.term)?.map_or(keyed.term, Into::into);
        Ok(keyed)
    }

    pub fn keyed_term(&self, term: &str) -> Result<Option<String>, EncryptionError> {
        self.keyed_digest(|| TERM.at(&[]), term)
    }

    /// A state or a checkpoint that fails is left out. Whoever needs that state asks for it, and learns why.
    pub fn decrypt_record(
        &self,
        saga: &str,
        seq: u32,
        id: i64,
        [entry, state, checkpoint]: [Option<Vec<u8>>; 3],
    ) -> Record {
        let decrypt = |field, stored| {
            self.decrypt(|| in_record(field, saga, seq, id), stored).map(Bytes::from)
        };
        let entry = entry.unwrap_or_default();
        let mut record = Record::new(seq, id, Bytes::new());
        if self.is_on() && is_stored_in_clear(&entry) {
            record.entry = entry.into();
            return record;
        }
        match decrypt(&ENTRY, entry) {
            Ok(entry) => record.entry = entry,
            Err(cause) => record.undecrypted = Some(Box::new(cause)),
        }
        record.state = state.and_then(|stored| decrypt(&STATE, stored).ok());
        record.checkpoint = checkpoint.and_then(|stored| decrypt(&CHECKPOINT, stored).ok());
        record
    }

    pub fn decrypt_state(
        &self,
        saga: &str,
        seq: u32,
        id: i64,
        stored: Option<Vec<u8>>,
    ) -> StoredState {
        let decrypt = |stored| self.decrypt(|| in_record(&STATE, saga, seq, id), stored);
        Ok(stored.map(decrypt).transpose()?.map(Bytes::from))
    }

    pub fn decrypt_branch_message(
        &self,
        id: i64,
        to: SagaId,
        stored: Vec<u8>,
    ) -> QueuedBranchMessage {
        let ciphertext = Header::parse(&stored).map(|_| Bytes::copy_from_slice(&stored));
        let body = self.decrypt(|| BRANCH_MESSAGE.at(&[to.as_str().into()]), stored);
        let mut message = QueuedBranchMessage::new(id, to, Bytes::new());
        message.ciphertext = ciphertext;
        match body {
            Ok(body) => message.body = body.into(),
            Err(cause) => message.undecrypted = Some(cause),
        }
        message
    }
}

impl Db {
    /// The write as it is to be stored, in a store that is encrypted.
    ///
    /// A saga from before tenants had keys goes on under the common one, though its tenant has none.
    pub async fn encrypt_write(
        &self,
        encryption: &Encryption,
        write: &Write,
    ) -> Result<Result<Write, EncryptionError>, DatabaseError> {
        let encrypted = encryption.encrypt_write(write);
        let (Err(EncryptionError::NoKeyForTenant(_)), Some(first)) =
            (&encrypted, write.appends.first())
        else {
            return Ok(encrypted);
        };
        let sql = format!(
            "SELECT SUBSTR(entry, 1, {MAX_HEADER}) FROM {{journal}} WHERE saga_id = ? AND seq = 0"
        );
        let rows = self.read_as(Role::Engine, self.sql(sql).bind(first.saga_id.as_str())).await?;
        let Some(row) = rows.first() else { return Ok(encrypted) };
        let start: Vec<u8> = Fields::of(row).get()?;
        if Header::parse(&start).is_some_and(|header| tenant_in(header.name).is_some()) {
            return Ok(encrypted);
        }
        let mut common = write.clone();
        common.business_key = None;
        Ok(encryption.encrypt_write(&common))
    }
}

/// An erased entry is empty, and one that reports a missing key holds no data.
pub(super) fn is_stored_in_clear(entry: &[u8]) -> bool {
    entry.is_empty()
        || (entry.starts_with(b"{")
            && Record::new(0, 0, entry.to_vec().into()).reports_missing_key())
}
