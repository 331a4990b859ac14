//! Counts of all sagas. Counting reads a row for each, so pages share a recent count.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use saga_core::{
    Error, Status, Timestamp,
    operate::{Inspector, VersionCount},
};
use serde::Serialize;
use tokio::{sync::watch, time::Instant};

/// A count is kept at least this long, and a hundred times as long as it took.
const KEPT: Duration = Duration::from_secs(5);
/// How long a page waits for a new count before it makes do with the last.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Serialize)]
pub(crate) struct Counts {
    pub counted_at: Timestamp,
    pub totals: Vec<VersionCount>,
    pub unfinished: Vec<VersionCount>,
}

impl Counts {
    async fn take(inspector: &Inspector) -> Result<Self, Error> {
        let counted_at = inspector.now();
        let (totals, unfinished) = (inspector.totals().await?, inspector.unfinished().await?);
        Ok(Self { counted_at, totals, unfinished })
    }

    pub fn in_status(&self, status: Status) -> u64 {
        self.totals.iter().filter_map(|version| version.by_status.get(&status)).sum()
    }
}

type Counted = Option<Result<Arc<Counts>, Error>>;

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
    latest: watch::Sender<Counted>,
}

impl CountCache {
    /// The latest count, or `None` while the first takes long.
    pub async fn recent(&self, inspector: &Inspector) -> Counted {
        let mut latest = self.latest.subscribe();
        if self.begin_if_due(inspector) {
            drop(tokio::time::timeout(PATIENCE, latest.changed()).await);
        }
        latest.borrow().clone()
    }

    /// Returns whether a count is under way.
    fn begin_if_due(&self, inspector: &Inspector) -> bool {
        let (mut phase, began) = (self.phase.lock(), Instant::now());
        match *phase {
            Phase::Counting => return true,
            Phase::FreshUntil(due) if began < due => return false,
            _ => *phase = Phase::Counting,
        }
        let (counts, inspector) = (self.clone(), inspector.clone());
        tokio::spawn(async move {
            let counted = Counts::take(&inspector).await.map(Arc::new);
            let rest = began.elapsed() * if counted.is_ok() { 100 } else { 5 };
            let mut phase = counts.phase.lock();
            *phase = Phase::FreshUntil(Instant::now() + rest.max(KEPT));
            counts.latest.send_replace(Some(counted));
        });
        true
    }
}
