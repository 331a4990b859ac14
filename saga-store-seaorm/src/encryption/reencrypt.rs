//! Turning encryption on, and bringing old rows under the current keys while sagas run.

use std::{collections::BTreeMap, sync::Arc};

use saga_core::EncryptionError;
use sea_orm::{DatabaseTransaction, Value};
use serde::Serialize;
use tokio::time::sleep;

use super::{
    Encryption, Writer,
    cipher::random_secret,
    field::{Field, SETTINGS, TERM},
    key::{Header, tenant_in},
    scan::{Found, SOURCES, Scan, Source},
    settings::{Settings, TRUSTED_FOR},
    usage::has_clear_rows,
};
use crate::{
    SeaOrmStore,
    connections::Role,
    error::{DatabaseError, Error},
    outbox::{MESSAGE, StoredMessage, read_message},
    sql::{Cell, Db, Fields, Sql},
    store::rows::message_cells,
};

/// Few enough that the sagas whose rows are locked hardly wait.
const ROWS_AT_ONCE: usize = 64;

/// How far [`SeaOrmStore::reencrypt`] has come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reencryption {
    /// The table that it is at, without its prefix.
    #[serde(skip)]
    pub table: &'static str,
    /// How many values it has looked at.
    pub checked: u64,
    /// How many it has encrypted anew.
    pub rewritten: u64,
    /// How many it had to leave as they were, by their table and the reason.
    pub skipped: BTreeMap<String, u64>,
}

/// Makes the store an encrypted one, unless it is.
pub(crate) async fn turn_on(db: &Db) -> Result<(), Error> {
    let before = db.read_encryption(Role::Query).await?;
    if before.is_on() {
        return Ok(());
    }
    let settings = Settings { digest_key: random_secret(), has_clear_rows: true };
    let insert = db.sql("INSERT INTO {encryption} (id, settings) VALUES (1, ?) ");
    let insert = insert.push(&db.names.dialect.on_conflict("id", &["id"]));
    db.write(insert.bind(before.encrypt_settings(&settings)?).build()).await?;
    sleep(TRUSTED_FOR).await;
    store_settings(db, has_clear_rows(db).await?).await
}

/// Stores them under the current key.
async fn store_settings(db: &Db, has_clear_rows: bool) -> Result<(), Error> {
    let encryption = db.read_encryption(Role::Query).await?;
    let mut settings = encryption.settings.clone().ok_or(EncryptionError::Tampered)??;
    settings.has_clear_rows &= has_clear_rows;
    let update = db.sql("UPDATE {encryption} SET settings = ? WHERE id = 1");
    db.write(update.bind(encryption.encrypt_settings(&settings)?).build()).await?;
    Ok(db.read_encryption(Role::Query).await.map(drop)?)
}

impl SeaOrmStore {
    /// Encrypts every value that is in clear, or under an older key, with the current key. A
    /// tenant's data goes under that tenant's. It turns encryption on if it was off.
    ///
    /// Sagas run meanwhile, and it is safe to stop and to repeat. It calls `progress` now and then.
    /// Once it has left nothing in clear, the store takes any clear row for a changed one.
    pub async fn reencrypt(
        &self,
        progress: impl FnMut(&Reencryption),
    ) -> Result<Reencryption, Error> {
        run(&self.db, false, progress).await
    }

    /// As [`reencrypt`](Self::reencrypt), and it takes your word that the rows in clear are genuine.
    ///
    /// A transaction that stays open from before encryption is turned on until after the first
    /// re-encryption can leave such rows.
    pub async fn reencrypt_trusting_clear_rows(
        &self,
        progress: impl FnMut(&Reencryption),
    ) -> Result<Reencryption, Error> {
        run(&self.db, true, progress).await
    }
}

async fn run(
    db: &Arc<Db>,
    trusts_clear_rows: bool,
    mut progress: impl FnMut(&Reencryption),
) -> Result<Reencryption, Error> {
    turn_on(db).await?;
    let mut encryption = db.known_encryption.for_reading();
    let mut settings = encryption.settings.take().ok_or(EncryptionError::Tampered)??;
    if settings.has_clear_rows {
        // Another process may have turned it on a moment ago.
        sleep(TRUSTED_FOR).await;
    }
    settings.has_clear_rows |= trusts_clear_rows;
    encryption.settings = Some(Ok(settings));
    let (mut done, mut has_clear_rows) = (Reencryption::default(), false);
    for source in SOURCES {
        done.table = source.table().name;
        let mut scan = Scan::new(db, source).with_business_keys();
        while let Some(mut page) = scan.next().await? {
            done.checked += page.len() as u64;
            // A message's business key is inside it.
            page.retain(|found| {
                matches!(source, Source::Messages(_))
                    || !matches!(
                        encryption.rewriter(&found.beginning, found.business_key.as_deref()),
                        Ok(None)
                    )
            });
            for rows in page.chunks(ROWS_AT_ONCE) {
                let (batch, encryption) = (Arc::<[Found]>::from(rows), encryption.clone());
                let work = move |db| rewrite_all(db, encryption.clone(), source, batch.clone());
                for (found, result) in rows.iter().zip(db.detached_until_free(work).await?) {
                    match result {
                        Ok(is_rewritten) => done.rewritten += u64::from(is_rewritten),
                        Err(why) => {
                            *done.skipped.entry(format!("{}: {why}", done.table)).or_default() += 1;
                            has_clear_rows |= Header::parse(&found.beginning).is_none();
                        }
                    }
                }
                progress(&done);
            }
            progress(&done);
        }
    }
    store_settings(db, has_clear_rows).await?;
    Ok(done)
}

impl Encryption {
    fn encrypt_settings(&self, settings: &Settings) -> Result<Vec<u8>, EncryptionError> {
        Ok(self.current_key(None)?.encrypt(&SETTINGS.at(&[]), &settings.to_bytes()))
    }

    /// For a value that is stored so, or `None` if it has the right key already.
    fn rewriter(
        &self,
        stored: &[u8],
        business_key: Option<&str>,
    ) -> Result<Option<Writer>, EncryptionError> {
        let Some(header) = Header::parse(stored) else {
            return self.writer(business_key).map(Some);
        };
        let key = match (tenant_in(header.name), self.writer(business_key)) {
            // It was stored before its tenant had a key, or by a process that lacked that.
            (None, Ok(Writer(Some(key)))) => key,
            (tenant, _) => self.current_key(tenant)?,
        };
        Ok((!key.wrote(&header)).then_some(Writer(Some(key))))
    }
}

/// A row's new values if it needs any, or why it must stay as it is.
type Rewritten = Result<Option<Vec<Value>>, EncryptionError>;

/// Says of each row whether it was changed.
async fn rewrite_all(
    db: Arc<Db>,
    encryption: Encryption,
    source: &'static Source,
    rows: Arc<[Found]>,
) -> Result<Vec<Result<bool, EncryptionError>>, DatabaseError> {
    let transaction = db.begin_batch().await?;
    let mut results = Vec::new();
    for Found { primary_key, business_key, .. } in &*rows {
        let row = Row { db: &db, transaction: &transaction, source, primary_key };
        results.push(row.rewrite(&encryption, business_key.as_deref()).await?);
    }
    transaction.commit().await?;
    Ok(results)
}

struct Row<'a> {
    db: &'a Db,
    transaction: &'a DatabaseTransaction,
    source: &'static Source,
    primary_key: &'a [Value],
}

impl Row<'_> {
    /// It reads the row again under a lock, since it may have been erased or purged.
    async fn rewrite(
        &self,
        encryption: &Encryption,
        business_key: Option<&str>,
    ) -> Result<Result<bool, EncryptionError>, DatabaseError> {
        let (selected, changed) = match self.source {
            Source::Data { fields, .. } => {
                let columns = Vec::from_iter(fields.iter().map(|field| field.column));
                ([fields[0].bound_to, &columns].concat(), columns)
            }
            Source::Messages(_) => (vec![MESSAGE], vec!["headers", "body"]),
            Source::Digests(field) => {
                ([field.bound_to, &[field.column]].concat(), vec![field.column])
            }
        };
        let lock =
            self.select(&selected.join(", ")).push(self.db.names.dialect.syntax().for_update);
        let Some(row) = lock.query(self.transaction).await?.pop() else { return Ok(Ok(false)) };
        let row = &mut Fields::of(&row);
        let rewritten = match self.source {
            Source::Data { fields, .. } => {
                rewrite_data(encryption, fields, &self.source.values(&selected, row)?, business_key)
            }
            Source::Messages(_) => rewrite_message(encryption, &read_message(row)?),
            Source::Digests(field) => {
                rewrite_digest(encryption, field, &self.source.values(&selected, row)?)
            }
        };
        match rewritten {
            Ok(Some(values)) => self.update(&changed, values).await.map(|()| Ok(true)),
            Ok(None) => Ok(Ok(false)),
            Err(why) => Ok(Err(why)),
        }
    }

    fn select(&self, columns: &str) -> Sql<'_> {
        let sql = self.db.sql(format!("SELECT {columns} FROM {{{}}}", self.source.table().name));
        self.source.only(sql, self.primary_key)
    }

    async fn update(&self, columns: &[&str], values: Vec<Value>) -> Result<(), DatabaseError> {
        // A label that was added again may be there in both forms.
        if let ([_, sharer], [keyed], true) =
            (self.primary_key, &values[..], columns == [TERM.column])
        {
            let twin = [keyed.clone(), sharer.clone()];
            self.source
                .only(self.db.sql("DELETE FROM {labels}"), &twin)
                .execute(self.transaction)
                .await?;
        }
        let (table, changes) = (self.source.table().name, columns.join(" = ?, "));
        let sql = self.db.sql(format!("UPDATE {{{table}}} SET {changes} = ?")).bind_all(values);
        self.source.only(sql, self.primary_key).execute(self.transaction).await.map(drop)
    }
}

fn bytes(value: &Value) -> Option<&[u8]> {
    match value {
        Value::Bytes(bytes) => bytes.as_deref(),
        Value::String(text) => text.as_deref().map(str::as_bytes),
        _ => None,
    }
}

fn cells(values: &[Value]) -> Vec<Cell<'_>> {
    let cell = |value| match value {
        &Value::BigInt(number) => Cell::Integer(number),
        other => Cell::Bytes(bytes(other).map(Into::into)),
    };
    values.iter().map(cell).collect()
}

/// `values` are those that the fields are bound to, and then their own.
fn rewrite_data(
    encryption: &Encryption,
    fields: &[&Field],
    values: &[Value],
    business_key: Option<&str>,
) -> Rewritten {
    let (bound_to, stored) = values.split_at(fields[0].bound_to.len());
    let Some(first) = bytes(&stored[0]).filter(|first| !first.is_empty()) else { return Ok(None) };
    let Some(writer) = encryption.rewriter(first, business_key)? else { return Ok(None) };
    let rewrite = |(field, stored): (&&Field, &Value)| {
        let location = || field.at(&cells(bound_to));
        let data = bytes(stored).map(|stored| encryption.decrypt(location, stored.to_vec()));
        Ok(data.transpose()?.map(|data| writer.encrypt(location, &data)).into())
    };
    fields.iter().zip(stored).map(rewrite).collect::<Result<_, _>>().map(Some)
}

fn rewrite_message(encryption: &Encryption, stored: &StoredMessage) -> Rewritten {
    if !stored.intact {
        return Err(EncryptionError::Tampered);
    }
    let message = encryption.decrypt_message(&stored.message)?;
    let writer = encryption.rewriter(&stored.message.payload, message.business_key().as_deref())?;
    Ok(writer.map(|writer| {
        let encrypted = writer.encrypt_message(&message);
        let [.., headers, body] = message_cells(&encrypted);
        vec![headers.into(), body.into()]
    }))
}

fn rewrite_digest(encryption: &Encryption, field: &Field, values: &[Value]) -> Rewritten {
    let (bound_to, digest) = values.split_at(field.bound_to.len());
    let digest = String::from_utf8_lossy(bytes(&digest[0]).unwrap_or_default());
    // Another process may have been here since the scan.
    if digest.starts_with(super::KEYED) {
        return Ok(None);
    }
    let keyed = encryption.keyed_digest(|| field.at(&cells(bound_to)), &digest)?;
    Ok(keyed.map(|keyed| vec![keyed.into()]))
}
