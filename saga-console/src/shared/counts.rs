//! A cache of how many sagas each version has in each status.
//!
//! Counting reads a row for every saga, so it runs in the background and requests share the result.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use saga_core::{
    Error, Status, Timestamp,
    operate::{Inspector, VersionCount},
};
use serde::Serialize;
use tokio::{sync::watch, time::Instant};

/// The least time from the end of one count to the start of the next.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
/// The next count waits this many times as long as the last took, which bounds the database's load.
const INTERVAL_FACTOR: u32 = 100;
/// The same, after a count that failed.
const INTERVAL_FACTOR_AFTER_ERROR: u32 = 5;
/// How long a request waits for a count in progress before it uses the previous one.
const MAX_WAIT: Duration = Duration::from_millis(500);

#[derive(Serialize)]
pub(crate) struct Counts {
    pub counted_at: Timestamp,
    pub totals: Vec<VersionCount>,
    pub unfinished: Vec<VersionCount>,
}

impl Counts {
    async fn read(inspector: &Inspector) -> Result<Self, Error> {
        let counted_at = inspector.now();
        let totals = inspector.totals().await?;
        let unfinished = inspector.unfinished().await?;
        Ok(Self { counted_at, totals, unfinished })
    }

    pub fn in_status(&self, status: Status) -> u64 {
        self.totals.iter().filter_map(|version| version.by_status.get(&status)).sum()
    }
}

/// `None` until the first count has ended.
type LatestCounts = Option<Result<Arc<Counts>, Error>>;

#[derive(Default)]
enum Phase {
    #[default]
    Uncounted,
    Counting,
    FreshUntil(Instant),
}

#[derive(Clone, Default)]
pub(crate) struct CountCache {
    phase: Arc<Mutex<Phase>>,
    latest: watch::Sender<LatestCounts>,
}

impl CountCache {
    /// The latest counts. Starts a new count if they are stale, and waits briefly for it.
    pub async fn recent(&self, inspector: &Inspector) -> LatestCounts {
        let mut latest = self.latest.subscribe();
        if self.refresh_if_stale(inspector) {
            drop(tokio::time::timeout(MAX_WAIT, latest.changed()).await);
        }
        latest.borrow().clone()
    }

    /// Returns whether a count is now in progress, whoever started it.
    fn refresh_if_stale(&self, inspector: &Inspector) -> bool {
        let mut phase = self.phase.lock();
        let began = Instant::now();
        match *phase {
            Phase::Counting => return true,
            Phase::FreshUntil(due) if began < due => return false,
            _ => *phase = Phase::Counting,
        }
        let cache = self.clone();
        let inspector = inspector.clone();
        tokio::spawn(async move {
            let counted = Counts::read(&inspector).await.map(Arc::new);
            let factor =
                if counted.is_ok() { INTERVAL_FACTOR } else { INTERVAL_FACTOR_AFTER_ERROR };
            let interval = (began.elapsed() * factor).max(MIN_INTERVAL);
            let mut phase = cache.phase.lock();
            *phase = Phase::FreshUntil(Instant::now() + interval);
            cache.latest.send_replace(Some(counted));
        });
        true
    }
}
