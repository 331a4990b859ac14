//! Every table, in the current format. A change here needs a step in `migrations.rs`, and
//! for a saga's tables, a change in `store/rows.rs`.

use crate::sql::{Column, Index, Table, Type};

pub(crate) const MAX_OPERATION: u16 = 255;
pub(crate) const MAX_CALL_KEY: u16 = 1024;
pub(crate) const MAX_EVENT_ID: u16 = 255;
pub(crate) const MAX_FLOW_KEY: u16 = 255;

const SAGA_ID: Type = Type::Name(64);
const NAME: Type = Type::Name(255);
const BUSINESS_KEY: Type = Type::Key(1024);

/// How many of the first columns of [`INSTANCES`] never change.
pub(crate) const IDENTITY_COLUMNS: usize = 5;

pub(super) const ALL: &[&Table] = &[
    &SCHEMA,
    &INSTANCES,
    &JOURNAL,
    &NAMES,
    &LABELS,
    &QUEUES,
    &SERVICES,
    &BRANCH_MESSAGES,
    &NODES,
    &GRAPHS,
    &PURGES,
    &ENCRYPTION,
    &OUTBOX,
    &REPLY_SUBJECT,
    &DEAD_LETTERS,
    &BARRIER,
    &FLOWS,
    &FLOW_EVENTS,
];

/// Has a row for the format that the tables were created in, and one for each finished migration.
pub(crate) const SCHEMA: Table = Table {
    name: "schema",
    columns: &[Column::new("version", Type::Integer)],
    primary_key: "version",
    is_mostly_key: false,
    indexes: &[],
};

pub(crate) const INSTANCES: Table = Table {
    name: "instances",
    columns: &[
        Column::new("id", SAGA_ID),
        Column::new("name", NAME),
        Column::new("business_key", BUSINESS_KEY),
        Column::nullable("root", SAGA_ID),
        Column::new("created_at", Type::Integer),
        Column::new("graph", Type::Integer),
        Column::new("status", Type::Name(32)),
        Column::nullable("step", NAME),
        Column::new("waiting", Type::Boolean),
        Column::new("owner", Type::Integer),
        Column::nullable("due_at", Type::Integer),
        Column::new("flagged", Type::Boolean),
        Column::new("purgeable", Type::Boolean),
        Column::new("updated_at", Type::Integer),
        Column::nullable("checkpoint", Type::Integer),
    ],
    primary_key: "id",
    is_mostly_key: false,
    indexes: &[
        // These three leave out sagas that have an owner, to spare a running saga their upkeep.
        // Searches find those few through `work`.
        Index::new("status", "status, created_at, id").only("owner = 0"),
        Index::new("name", "name, status, created_at, id").only("owner = 0"),
        Index::new("step", "step, status, created_at, id").only("owner = 0 AND step IS NOT NULL"),
        Index::new("work", "owner, due_at").only("due_at IS NOT NULL"),
        Index::new("root", "root").only("root IS NOT NULL"),
        Index::new("flagged", "flagged, created_at, id").only("flagged = true"),
    ],
};

pub(crate) const JOURNAL: Table = Table {
    name: "journal",
    columns: &[
        Column::new("saga_id", SAGA_ID),
        Column::new("seq", Type::Integer),
        Column::new("record_id", Type::Integer),
        Column::new("entry", Type::Bytes),
        Column::nullable("state", Type::Bytes),
        Column::nullable("checkpoint", Type::Bytes),
    ],
    primary_key: "saga_id, seq",
    is_mostly_key: false,
    indexes: &[],
};

/// What sagas are known by. A name is a `value` of some `kind` within a `scope`: a business key has
/// the kind `key`, and its saga's name for a scope.
///
/// It is apart from `instances` so that a distributed database can spread each by its own key.
pub(crate) const NAMES: Table = Table {
    name: "names",
    columns: &[
        Column::new("value", BUSINESS_KEY),
        Column::new("kind", Type::Name(16)),
        Column::new("scope", NAME),
        // Empty for a name that only one saga may have. Otherwise it tells the sagas apart.
        Column::new("sharer", Type::Name(96)),
        Column::new("saga_id", SAGA_ID),
    ],
    primary_key: "value, kind, scope, sharer",
    is_mostly_key: true,
    indexes: &[],
};

/// Unlike a business key, a label is not in its saga's row, so a purge needs the second index. A table
/// of their own spares that index to the sagas that have none.
pub(crate) const LABELS: Table = Table {
    name: "labels",
    columns: &[
        Column::new("term", Type::Name(32)),
        // Empty for an exclusive term. Otherwise it is the saga's id.
        Column::new("sharer", SAGA_ID),
        Column::new("saga_id", SAGA_ID),
    ],
    primary_key: "term, sharer",
    is_mostly_key: true,
    indexes: &[Index::new("saga", "saga_id")],
};

/// Has a row for each saga that waits for its turn, and for each lock that is held.
pub(crate) const QUEUES: Table = Table {
    name: "queues",
    columns: &[
        Column::new("queue", Type::Key(512)),
        // Empty for a lock's holder, so that it has only one.
        Column::new("ticket", Type::Name(96)),
        Column::new("saga_id", SAGA_ID),
        Column::new("seq", Type::Integer),
        Column::new("since", Type::Integer),
        Column::new("label", NAME),
    ],
    primary_key: "queue, ticket",
    is_mostly_key: true,
    indexes: &[],
};

/// Has a row for each service's rate and for each pause, and one for the names of secret fields.
pub(crate) const SERVICES: Table = Table {
    name: "services",
    columns: &[
        Column::new("name", NAME),
        Column::new("version", Type::Integer),
        Column::new("body", Type::Bytes),
    ],
    primary_key: "name",
    is_mostly_key: false,
    indexes: &[],
};

pub(crate) const BRANCH_MESSAGES: Table = Table {
    name: "branch_messages",
    columns: &[
        Column::new("id", Type::Serial),
        Column::new("saga_id", SAGA_ID),
        Column::new("body", Type::Bytes),
    ],
    primary_key: "",
    is_mostly_key: false,
    indexes: &[],
};

pub(crate) const NODES: Table = Table {
    name: "nodes",
    columns: &[
        Column::new("id", Type::Integer),
        Column::new("acquired_at", Type::Integer),
        Column::new("expires_at", Type::Integer),
        Column::nullable("report", Type::Bytes),
    ],
    primary_key: "id",
    is_mostly_key: false,
    indexes: &[],
};

pub(crate) const GRAPHS: Table = Table {
    name: "graphs",
    columns: &[
        Column::new("id", Type::Integer),
        Column::new("version", Type::Integer),
        Column::new("graph", Type::Bytes),
    ],
    primary_key: "id",
    is_mostly_key: false,
    indexes: &[],
};

/// Holds one row once a saga has been purged: the latest time before which sagas have gone.
pub(crate) const PURGES: Table = Table {
    name: "purges",
    columns: &[Column::new("id", Type::Integer), Column::new("purged_before", Type::Integer)],
    primary_key: "id",
    is_mostly_key: false,
    indexes: &[],
};

/// Holds one row once the store is encrypted.
pub(crate) const ENCRYPTION: Table = Table {
    name: "encryption",
    columns: &[Column::new("id", Type::Integer), Column::new("settings", Type::Bytes)],
    primary_key: "id",
    is_mostly_key: false,
    indexes: &[],
};

pub(crate) const OUTBOX: Table = Table {
    name: "outbox",
    columns: &[
        Column::new("id", Type::Serial),
        Column::new("message_id", Type::Bytes),
        Column::new("subject", NAME),
        Column::new("ordering_key", Type::Bytes),
        Column::new("headers", Type::Bytes),
        Column::new("body", Type::Bytes),
        Column::zero_by_default("queued_at"),
    ],
    primary_key: "",
    is_mostly_key: false,
    indexes: &[Index::new("order", "queued_at, id")],
};

/// Holds one row: the reply subject of this database, named after the first service to use it.
/// Every relay on the database uses that subject, so a reply reaches an engine that has its saga.
pub(crate) const REPLY_SUBJECT: Table = Table {
    name: "reply_subject",
    columns: &[Column::new("id", Type::Integer), Column::new("subject", Type::Name(255))],
    primary_key: "id",
    is_mostly_key: false,
    indexes: &[],
};

pub(crate) const DEAD_LETTERS: Table = Table {
    name: "dead_letters",
    columns: &[
        Column::new("id", Type::Serial),
        Column::new("message_id", Type::Bytes),
        Column::new("subject", Type::Name(255)),
        Column::new("ordering_key", Type::Bytes),
        Column::new("headers", Type::Bytes),
        Column::new("body", Type::Bytes),
        Column::nullable("consumer", Type::Name(255)),
        Column::new("cause", Type::Bytes),
        Column::new("set_aside_at", Type::Integer),
    ],
    primary_key: "",
    is_mostly_key: false,
    indexes: &[],
};

pub(crate) const BARRIER: Table = Table {
    name: "barrier",
    columns: &[
        Column::new("operation", Type::Key(MAX_OPERATION)),
        Column::new("call_key", Type::Key(MAX_CALL_KEY)),
        Column::new("state", Type::Name(16)),
        Column::new("digest", Type::Name(32)),
        Column::nullable("result", Type::Bytes),
        Column::new("used_at", Type::Integer),
    ],
    primary_key: "operation, call_key",
    is_mostly_key: false,
    indexes: &[Index::new("age", "operation, used_at")],
};

pub(crate) const FLOWS: Table = Table {
    name: "flows",
    columns: &[
        Column::new("id", Type::Name(64)),
        Column::new("business_key", Type::Key(MAX_FLOW_KEY)),
        Column::new("finished", Type::Boolean),
        Column::new("updated_at", Type::Integer),
    ],
    primary_key: "id",
    is_mostly_key: false,
    indexes: &[Index::new("key", "business_key"), Index::new("age", "finished, updated_at")],
};

pub(crate) const FLOW_EVENTS: Table = Table {
    name: "flow_events",
    columns: &[
        Column::new("flow_id", Type::Name(64)),
        Column::new("hops", Type::Integer),
        Column::new("published_at", Type::Integer),
        Column::new("event_id", Type::Key(MAX_EVENT_ID)),
        Column::new("body", Type::Bytes),
    ],
    // In the order of a timeline. Hops come before time, because the services' clocks differ.
    primary_key: "flow_id, hops, published_at, event_id",
    is_mostly_key: false,
    indexes: &[],
};
