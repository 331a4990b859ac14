//! When an attempt may call a `service`: its limit, its rate, its breaker and its pause.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio::{
    sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

use super::{
    backlog::Backlog,
    breaker::{Breaker, Passed},
    rate::Rate,
    slots::{acquire, try_acquire},
};
use crate::{
    engine::{settings::ServiceSettings, telemetry::metrics},
    model::Name,
};

pub(crate) struct Service {
    pub name: Name,
    pub backlog: Backlog,
    pub rate: Option<Rate>,
    attempts: Arc<Semaphore>,
    breaker: Option<Breaker>,
    is_paused: AtomicBool,
    /// Notified when it is resumed, or its breaker lets attempts through again.
    reopened: Notify,
    /// Serves those who wait in order.
    waiting: Mutex<()>,
}

/// The right to make one attempt against a service.
pub(crate) struct ServicePermit {
    attempt: OwnedSemaphorePermit,
    /// Under a rate, held until the attempt's turn has come.
    pub announced: Option<OwnedSemaphorePermit>,
    passed: Passed,
}

impl Service {
    pub fn new(name: &str, settings: ServiceSettings, default_limit: u32) -> Self {
        Self {
            name: name.into(),
            backlog: Backlog::default(),
            rate: settings.rate.map(Rate::new),
            attempts: Arc::new(Semaphore::new(settings.limit.unwrap_or(default_limit) as usize)),
            breaker: settings.has_breaker.then(Breaker::new),
            is_paused: false.into(),
            reopened: Notify::new(),
            waiting: Mutex::default(),
        }
    }

    pub fn has_issued(&self, permit: &ServicePermit) -> bool {
        Arc::ptr_eq(&self.attempts, permit.attempt.semaphore())
    }

    /// A permit, if there is room now. It does not look at the backlog.
    pub fn try_enter(&self) -> Option<ServicePermit> {
        let attempt = try_acquire(&self.attempts).filter(|_| !self.is_paused())?;
        let announced = match &self.rate {
            Some(rate) => Some(try_acquire(&rate.announced)?),
            None => None,
        };
        Some(ServicePermit { attempt, announced, passed: self.pass_breaker().ok()? })
    }

    fn pass_breaker(&self) -> Result<Passed, Instant> {
        self.breaker.as_ref().map_or(Ok(Passed::Normally), Breaker::pass)
    }

    pub async fn enter(&self) -> ServicePermit {
        let _first = self.waiting.lock().await;
        loop {
            let attempt = acquire(&self.attempts).await;
            let announced = match &self.rate {
                Some(rate) => Some(acquire(&rate.announced).await),
                None => None,
            };
            let reopened = self.reopened.notified();
            if self.is_paused() {
                drop((attempt, announced));
                reopened.await;
                continue;
            }
            match self.pass_breaker() {
                Ok(passed) => return ServicePermit { attempt, announced, passed },
                Err(later) => {
                    drop((attempt, announced));
                    drop(timeout_at(later, reopened).await);
                }
            }
        }
    }

    /// About how many attempts could enter now.
    pub fn room(&self) -> usize {
        let by_rate = self.rate.iter().map(|rate| rate.announced.available_permits());
        let limits = by_rate.chain(self.breaker.iter().map(Breaker::room));
        if self.is_paused() {
            0
        } else {
            limits.fold(self.attempts.available_permits(), usize::min)
        }
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Relaxed)
    }

    pub fn set_paused(&self, is_paused: bool) {
        metrics::record_service_pause(&self.name, is_paused);
        if self.is_paused.swap(is_paused, Relaxed) && !is_paused {
            self.reopened.notify_waiters();
        }
    }

    /// Whether its breaker lets only probes through.
    pub fn is_failing(&self) -> bool {
        self.breaker.as_ref().is_some_and(Breaker::is_open)
    }

    /// Another node has found that it fails.
    pub fn open_breaker(&self) {
        if let Some(breaker) = &self.breaker {
            breaker.open();
            metrics::record_breaker(&self.name, true);
        }
    }

    /// The attempt that has `permit` is about to call.
    pub fn record_call(&self, permit: &ServicePermit) {
        if let (Some(breaker), Passed::AsProbe) = (&self.breaker, permit.passed) {
            breaker.record_probe();
        }
    }

    pub fn record_answer(&self) {
        if self.breaker.as_ref().is_some_and(Breaker::record_answer) {
            tracing::info!(service = %self.name, "a service answers again; its sagas return gradually");
            metrics::record_breaker(&self.name, false);
            self.reopened.notify_waiters();
        }
    }

    /// Returns whether the failure is the service's, and not one to count against the saga.
    pub fn record_failure(&self, is_first: bool) -> bool {
        let Some(breaker) = &self.breaker else { return false };
        let was_open = breaker.is_open();
        breaker.record_failure(is_first);
        let is_open = breaker.is_open();
        if is_open && !was_open {
            tracing::warn!(service = %self.name, "a service fails for many sagas; only probes are sent");
            metrics::record_breaker(&self.name, true);
        }
        is_open
    }
}
