//! The counter of messages, which the relay and the consumers share.

/// Counts one message as `sent`, `handled`, `retried` or `set_aside`.
pub(crate) fn count(outcome: &'static str) {
    metrics::counter!("saga_messages_total", "outcome" => outcome).increment(1);
}
