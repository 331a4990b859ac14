//! Metrics and tracing spans. Neither ever holds a state, a payload or a token.

pub(super) mod metrics;
pub(super) mod trace;
