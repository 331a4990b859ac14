CREATE TABLE IF NOT EXISTS `saga_schema` (
    version BIGINT NOT NULL,
    PRIMARY KEY (version)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_instances` (
    id VARBINARY(64) NOT NULL,
    name VARBINARY(255) NOT NULL,
    business_key VARBINARY(1024) NOT NULL,
    root VARBINARY(64),
    created_at BIGINT NOT NULL,
    graph BIGINT NOT NULL,
    status VARBINARY(32) NOT NULL,
    step VARBINARY(255),
    waiting BOOLEAN NOT NULL,
    owner BIGINT NOT NULL,
    due_at BIGINT,
    flagged BOOLEAN NOT NULL,
    settled BOOLEAN NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (id),
    UNIQUE INDEX `saga_instances_key` (business_key, name),
    INDEX `saga_instances_status` (status, created_at, id),
    INDEX `saga_instances_name` (name, status, created_at, id),
    INDEX `saga_instances_step` (step, status, created_at, id),
    INDEX `saga_instances_work` (owner, due_at),
    INDEX `saga_instances_root` (root),
    INDEX `saga_instances_flagged` (flagged, created_at, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_journal` (
    saga_id VARBINARY(64) NOT NULL,
    seq BIGINT NOT NULL,
    write_id BIGINT NOT NULL,
    entry LONGBLOB NOT NULL,
    state LONGBLOB,
    PRIMARY KEY (saga_id, seq)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_signals` (
    id BIGINT AUTO_INCREMENT PRIMARY KEY NOT NULL,
    saga_id VARBINARY(64) NOT NULL,
    body LONGBLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_nodes` (
    id BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_graphs` (
    id BIGINT NOT NULL,
    version BIGINT NOT NULL,
    graph LONGBLOB NOT NULL,
    PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_outbox` (
    id BIGINT AUTO_INCREMENT PRIMARY KEY NOT NULL,
    message_id LONGBLOB NOT NULL,
    subject VARBINARY(255) NOT NULL,
    ordering_key LONGBLOB NOT NULL,
    headers LONGBLOB NOT NULL,
    payload LONGBLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_reply_subject` (
    id BIGINT NOT NULL,
    subject VARBINARY(255) NOT NULL,
    PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_dead_letters` (
    id BIGINT AUTO_INCREMENT PRIMARY KEY NOT NULL,
    message_id LONGBLOB NOT NULL,
    subject VARBINARY(255) NOT NULL,
    ordering_key LONGBLOB NOT NULL,
    headers LONGBLOB NOT NULL,
    payload LONGBLOB NOT NULL,
    consumer VARBINARY(255),
    cause LONGBLOB NOT NULL,
    set_aside_at BIGINT NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_barrier` (
    operation VARBINARY(255) NOT NULL,
    call_key VARBINARY(1024) NOT NULL,
    state VARBINARY(16) NOT NULL,
    digest VARBINARY(32) NOT NULL,
    result LONGBLOB,
    used_at BIGINT NOT NULL,
    PRIMARY KEY (operation, call_key),
    INDEX `saga_barrier_age` (operation, used_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_flows` (
    id VARBINARY(64) NOT NULL,
    business_key VARBINARY(255) NOT NULL,
    finished BOOLEAN NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (id),
    INDEX `saga_flows_key` (business_key),
    INDEX `saga_flows_age` (finished, updated_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
CREATE TABLE IF NOT EXISTS `saga_flow_events` (
    flow_id VARBINARY(64) NOT NULL,
    hops BIGINT NOT NULL,
    published_at BIGINT NOT NULL,
    event_id VARBINARY(255) NOT NULL,
    body LONGBLOB NOT NULL,
    PRIMARY KEY (flow_id, hops, published_at, event_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
INSERT INTO `saga_schema` (version) VALUES (1) ON DUPLICATE KEY UPDATE version = VALUES(version);
