//! The builder's settings, their defaults and their ranges.

use std::{collections::BTreeMap, time::Duration};

use super::error::Error;
use crate::{definition::binding::Policy, model::retry::RetryPolicy};

/// Stands in for longer waits, which would overflow an `Instant`.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// The width of the business key's column.
const MAX_KEY_BYTES: usize = 1024;

/// The sizes past which input is refused.
///
/// A step that passes one has already had its effect, so its saga stops for a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The JSON of a state; also of an event, a message, or all hints. 4 MiB by default.
    pub state_bytes: usize,
    /// A business key. 255 by default, and at most 1,024.
    pub key_bytes: usize,
    /// The JSON of a callback. 1 MiB by default.
    pub callback_bytes: usize,
    /// The steps that one saga takes going forward, or in one command's chains. 100,000 by default.
    pub steps: u32,
    /// The branches of one fork. 10,000 by default.
    pub branches: u32,
    /// How many callbacks for unknown correlation ids are kept, over all nodes. 10,000 by default.
    pub unclaimed_callbacks: usize,
    /// How long such a callback waits before it needs a person. An hour by default.
    pub unclaimed_wait: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            state_bytes: 4 << 20,
            key_bytes: 255,
            callback_bytes: 1 << 20,
            steps: 100_000,
            branches: 10_000,
            unclaimed_callbacks: 10_000,
            unclaimed_wait: Duration::from_hours(1),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ServiceSettings {
    pub limit: Option<u32>,
    pub rate: Option<u32>,
    pub has_breaker: bool,
}

pub(crate) struct Settings {
    pub policy: Policy,
    pub listener_retry: RetryPolicy,
    pub limits: Limits,
    pub concurrency: u32,
    pub memory_limit: usize,
    pub services: BTreeMap<String, ServiceSettings>,
    pub lease: Duration,
    pub poll: Duration,
    pub store_timeout: Duration,
    pub retention: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            listener_retry: RetryPolicy::default(),
            limits: Limits::default(),
            concurrency: 2048,
            memory_limit: 256 << 20,
            services: BTreeMap::new(),
            lease: Duration::from_secs(4),
            poll: Duration::from_millis(300),
            store_timeout: Duration::from_secs(10),
            retention: None,
        }
    }
}

impl Settings {
    pub fn heartbeat(&self) -> Duration {
        self.lease / 4
    }

    /// How often a node looks at the other nodes, and at the sagas that they have declined.
    pub fn slow_poll(&self) -> Duration {
        self.poll.min(self.lease).max(Duration::from_secs(1))
    }

    /// After this long, a call to the store is taken to have lost its connection. Whoever sets a
    /// longer lease expects longer silences.
    pub fn call_timeout(&self) -> Duration {
        self.lease.clamp(Duration::from_secs(4), Duration::from_secs(30))
    }

    /// How long an attempt or a listener may take, given its own `policy`.
    pub fn timeout_under(&self, policy: Policy) -> Duration {
        policy.or(self.policy).timeout.unwrap_or(DEFAULT_TIMEOUT).min(FOREVER)
    }

    pub fn check(&self) -> Result<(), Error> {
        let spans = |range: std::ops::RangeInclusive<u64>, duration: Duration| {
            u64::try_from(duration.as_millis()).is_ok_and(|millis| range.contains(&millis))
        };
        let year = 365 * 24 * 3_600_000;
        let counts = |count: &u32| (1..=1 << 20).contains(count);
        let rules = [
            (counts(&self.concurrency), "`concurrency` must be from 1 to 1,048,576"),
            (
                self.services.values().flat_map(|service| &service.limit).all(counts),
                "a `service_limit` must be from 1 to 1,048,576",
            ),
            (
                self.services.values().flat_map(|service| &service.rate).all(counts),
                "a `service_rate` must be from 1 to 1,048,576",
            ),
            (self.memory_limit >= 1 << 20, "`memory_limit` must be at least 1 MiB"),
            (spans(100..=year, self.lease), "`lease` must be from 100 ms to a year"),
            (spans(1..=year, self.poll), "`poll_interval` must be from 1 ms to a year"),
            (spans(1..=year, self.store_timeout), "`store_timeout` must be from 1 ms to a year"),
            (self.limits.key_bytes <= MAX_KEY_BYTES, "`key_bytes` must be at most 1,024"),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(()), |(_, rule)| Err(Error::Misconfigured(rule.to_owned())))
    }
}
