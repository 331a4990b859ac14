//! Every migration, oldest first. One that has been released never changes.

use super::{
    step::Step::{self, *},
    tables::{BRANCH_MESSAGES, ENCRYPTION, LABELS, NAMES, PURGES, QUEUES, SERVICES},
};
use crate::sql::{Column, Index, Type};

pub(super) struct Migration {
    /// It takes the tables from this format to the next.
    pub from: i64,
    pub steps: &'static [Step],
}

pub(super) const MIGRATIONS: &[Migration] = &[Migration { from: 1, steps: TO_FORMAT_2 }];

const TO_FORMAT_2: &[Step] = &[
    // These may be refused, so they come while 0.1 still works.
    CreateTable(&NAMES),
    CreateTable(&BRANCH_MESSAGES),
    CreateTable(&PURGES),
    CreateTable(&LABELS),
    CreateTable(&QUEUES),
    CreateTable(&SERVICES),
    CreateTable(&ENCRYPTION),
    // A release checks the format only as it connects. These renames fence out one that is still
    // running: it can no longer append, purge, send a message or renew its lease. The first keeps
    // it from setting aside the good messages that it then fails to handle.
    RenameColumn { table: "dead_letters", from: "payload", to: "body" },
    RenameColumn { table: "instances", from: "settled", to: "purgeable" },
    RenameColumn { table: "journal", from: "write_id", to: "record_id" },
    RenameColumn { table: "nodes", from: "started_at", to: "acquired_at" },
    RenameColumn { table: "outbox", from: "payload", to: "body" },
    // A branch message that is delivered twice changes nothing.
    MoveRows { from: "signals", to: &BRANCH_MESSAGES },
    AddColumn { table: "instances", column: Column::nullable("checkpoint", Type::Integer) },
    AddColumn { table: "journal", column: Column::nullable("checkpoint", Type::Bytes) },
    AddColumn { table: "nodes", column: Column::nullable("report", Type::Bytes) },
    // The rows that are queued already get 0, so they leave first, in the order of their ids.
    AddColumn { table: "outbox", column: Column::zero_by_default("queued_at") },
    CreateIndex { table: "outbox", index: Index::new("order", "queued_at, id") },
    CopyBusinessKeys,
    DropIndex { table: "instances", index: "key" },
];
