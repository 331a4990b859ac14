//! The columns that are encrypted, and what binds each value to its row. All of it is stored format.

use crate::{
    schema::tables::{
        BARRIER, BRANCH_MESSAGES, DEAD_LETTERS, ENCRYPTION, FLOW_EVENTS, JOURNAL, LABELS, OUTBOX,
    },
    sql::{Cell, Table},
};

pub(crate) struct Field {
    pub table: &'static Table,
    pub column: &'static str,
    /// A value decrypts only beside the same values in these columns.
    pub bound_to: &'static [&'static str],
}

const RECORD: &[&str] = &["saga_id", "seq", "record_id"];
const CALL: &[&str] = &["operation", "call_key"];

pub(crate) const ENTRY: Field = Field { table: &JOURNAL, column: "entry", bound_to: RECORD };
pub(crate) const STATE: Field = Field { column: "state", ..ENTRY };
pub(crate) const CHECKPOINT: Field = Field { column: "checkpoint", ..ENTRY };
pub(crate) const BRANCH_MESSAGE: Field =
    Field { table: &BRANCH_MESSAGES, column: "body", bound_to: &["saga_id"] };
/// A dead letter is bound in the same way, so that a relay can set aside what it cannot decrypt.
pub(crate) const MESSAGE: Field =
    Field { table: &OUTBOX, column: "body", bound_to: &["message_id", "subject", "ordering_key"] };
pub(crate) const CAUSE: Field =
    Field { table: &DEAD_LETTERS, column: "cause", bound_to: &["message_id"] };
pub(crate) const RESULT: Field = Field { table: &BARRIER, column: "result", bound_to: CALL };
pub(crate) const FLOW_EVENT: Field =
    Field { table: &FLOW_EVENTS, column: "body", bound_to: &["flow_id", "event_id"] };
pub(crate) const SETTINGS: Field = Field { table: &ENCRYPTION, column: "settings", bound_to: &[] };

// These two hold keyed digests.
pub(crate) const REQUEST_DIGEST: Field = Field { column: "digest", ..RESULT };
pub(crate) const TERM: Field = Field { table: &LABELS, column: "term", bound_to: &[] };

/// One field of one row, as the cipher's associated data.
pub(crate) struct Location(Vec<u8>);

impl Field {
    /// In the row that has these `cells` in the columns that it is bound to.
    pub fn at(&self, cells: &[Cell<'_>]) -> Location {
        debug_assert_eq!(cells.len(), self.bound_to.len());
        let mut bytes = Vec::with_capacity(128);
        let mut add = |part: &[u8]| {
            bytes.extend((part.len() as u64).to_be_bytes());
            bytes.extend(part);
        };
        add(self.table.name.as_bytes());
        add(self.column.as_bytes());
        for cell in cells {
            match cell {
                Cell::Integer(number) => add(&number.unwrap_or_default().to_be_bytes()),
                Cell::Boolean(flag) => add(&[(*flag).into()]),
                Cell::Text(text) => add(text.unwrap_or_default().as_bytes()),
                Cell::Bytes(data) => add(data.as_deref().unwrap_or_default()),
            }
        }
        Location(bytes)
    }
}

impl Location {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
