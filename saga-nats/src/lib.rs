//! The NATS JetStream transport for saga messages.
