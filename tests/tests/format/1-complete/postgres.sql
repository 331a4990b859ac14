CREATE TABLE IF NOT EXISTS "saga_schema" (
    version bigint NOT NULL,
    PRIMARY KEY (version)
);
CREATE TABLE IF NOT EXISTS "saga_instances" (
    id text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    business_key bytea NOT NULL,
    root text COLLATE "C",
    created_at bigint NOT NULL,
    graph bigint NOT NULL,
    status text COLLATE "C" NOT NULL,
    step text COLLATE "C",
    waiting boolean NOT NULL,
    owner bigint NOT NULL,
    due_at bigint,
    flagged boolean NOT NULL,
    settled boolean NOT NULL,
    updated_at bigint NOT NULL,
    PRIMARY KEY (id)
);
CREATE UNIQUE INDEX IF NOT EXISTS "saga_instances_key" ON "saga_instances" (business_key, name);
CREATE INDEX IF NOT EXISTS "saga_instances_status" ON "saga_instances" (status, created_at, id) WHERE owner = 0;
CREATE INDEX IF NOT EXISTS "saga_instances_name" ON "saga_instances" (name, status, created_at, id) WHERE owner = 0;
CREATE INDEX IF NOT EXISTS "saga_instances_step" ON "saga_instances" (step, status, created_at, id) WHERE owner = 0 AND step IS NOT NULL;
CREATE INDEX IF NOT EXISTS "saga_instances_work" ON "saga_instances" (owner, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS "saga_instances_root" ON "saga_instances" (root) WHERE root IS NOT NULL;
CREATE INDEX IF NOT EXISTS "saga_instances_flagged" ON "saga_instances" (flagged, created_at, id) WHERE flagged = true;
CREATE TABLE IF NOT EXISTS "saga_journal" (
    saga_id text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    write_id bigint NOT NULL,
    entry bytea NOT NULL,
    state bytea,
    PRIMARY KEY (saga_id, seq)
);
CREATE TABLE IF NOT EXISTS "saga_signals" (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY NOT NULL,
    saga_id text COLLATE "C" NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE IF NOT EXISTS "saga_nodes" (
    id bigint NOT NULL,
    started_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE IF NOT EXISTS "saga_graphs" (
    id bigint NOT NULL,
    version bigint NOT NULL,
    graph bytea NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE IF NOT EXISTS "saga_outbox" (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY NOT NULL,
    message_id bytea NOT NULL,
    subject text COLLATE "C" NOT NULL,
    ordering_key bytea NOT NULL,
    headers bytea NOT NULL,
    payload bytea NOT NULL
);
CREATE TABLE IF NOT EXISTS "saga_reply_subject" (
    id bigint NOT NULL,
    subject text COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE IF NOT EXISTS "saga_dead_letters" (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY NOT NULL,
    message_id bytea NOT NULL,
    subject text COLLATE "C" NOT NULL,
    ordering_key bytea NOT NULL,
    headers bytea NOT NULL,
    payload bytea NOT NULL,
    consumer text COLLATE "C",
    cause bytea NOT NULL,
    set_aside_at bigint NOT NULL
);
CREATE TABLE IF NOT EXISTS "saga_barrier" (
    operation bytea NOT NULL,
    call_key bytea NOT NULL,
    state text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    result bytea,
    used_at bigint NOT NULL,
    PRIMARY KEY (operation, call_key)
);
CREATE INDEX IF NOT EXISTS "saga_barrier_age" ON "saga_barrier" (operation, used_at);
CREATE TABLE IF NOT EXISTS "saga_flows" (
    id text COLLATE "C" NOT NULL,
    business_key bytea NOT NULL,
    finished boolean NOT NULL,
    updated_at bigint NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX IF NOT EXISTS "saga_flows_key" ON "saga_flows" (business_key);
CREATE INDEX IF NOT EXISTS "saga_flows_age" ON "saga_flows" (finished, updated_at);
CREATE TABLE IF NOT EXISTS "saga_flow_events" (
    flow_id text COLLATE "C" NOT NULL,
    hops bigint NOT NULL,
    published_at bigint NOT NULL,
    event_id bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (flow_id, hops, published_at, event_id)
);
INSERT INTO "saga_schema" (version) VALUES (1) ON CONFLICT (version) DO UPDATE SET version = excluded.version;
