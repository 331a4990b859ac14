//! How often a caller who waits for a saga reads the store, in case another node has moved it on.

use std::time::Duration;

use crate::engine::node::Node;

const FIRST_INTERVAL: Duration = Duration::from_millis(5);
/// Each waiter adds this to everybody's interval, so all together read about 4,000 times a second.
const PER_WAITER: Duration = Duration::from_micros(250);

/// An interval that grows by half each time, up to the node's `poll_interval`.
pub(super) struct PollBackoff(Duration);

impl PollBackoff {
    pub fn new(node: &Node, runs_here: bool) -> Self {
        Self(if runs_here { node.settings.poll } else { FIRST_INTERVAL })
    }

    pub fn next(&mut self, node: &Node) -> Duration {
        let interval = self.0.min(node.settings.poll);
        self.0 = interval * 3 / 2;
        interval.max(PER_WAITER * node.waiters.len() as u32)
    }
}
