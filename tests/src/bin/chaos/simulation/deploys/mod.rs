//! Claims for expenses, which run beside the orders while their code keeps changing under them.

mod releases;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use saga_core::{Engine, Error, Resume, ResumeToken, SagaId, operate::Summary, prelude::*};
use serde::Serialize;
use tokio::time::sleep;

pub use self::releases::{RELEASES, Release};
use super::nodes::Cluster;

pub const NAME: &str = "claim";
/// How long a claim waits for its approval.
pub const PATIENCE: Duration = Duration::from_secs(40);

type Start = fn(Engine, String) -> BoxFuture<'static, Result<SagaId, Error>>;
type Approve = fn(&Engine, &ResumeToken) -> Resume;

/// The participants and the listener of every release.
#[derive(Clone, Default)]
pub struct Office(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files {
    tokens: BTreeMap<SagaId, ResumeToken>,
    /// The sequence numbers of each claim's notices, and whether one was its last.
    heard: BTreeMap<SagaId, (BTreeSet<u32>, bool)>,
    listeners_removed: bool,
    violations: Vec<String>,
}

impl Office {
    async fn check(&self, id: &SagaId, reader: &str, value: &impl Serialize) {
        self.record_loss(id, reader, value);
        sleep(Duration::from_millis(20)).await;
    }

    fn record_loss(&self, id: &SagaId, reader: &str, value: &impl Serialize) {
        let lost = releases::lost(value);
        if !lost.is_empty() {
            self.0.lock().violations.push(format!("deploys: {reader} of {id} lacks {lost:?}"));
        }
    }

    fn ask(&self, token: ResumeToken) {
        self.0.lock().tokens.insert(token.saga_id().clone(), token);
    }

    fn has_listeners(&self) -> bool {
        !self.0.lock().listeners_removed
    }

    /// No node that boots from now on has the listener.
    pub fn remove_listeners(&self) {
        self.0.lock().listeners_removed = true;
    }

    fn hear<S: SagaState>(&self, notice: &Notice<S>, is_last: bool) -> ListenerResult {
        let files = &mut *self.0.lock();
        let (sequences, has_ended) = files.heard.entry(notice.saga_id().clone()).or_default();
        sequences.insert(notice.sequence());
        *has_ended |= is_last;
        if notice.visit().is_some() && notice.event().is_none() {
            files
                .violations
                .push(format!("deploys: a notice of {} lacks its event", notice.saga_id()));
        }
        Ok(())
    }

    /// Starts a claim on any node, and approves it on another after `delay`.
    pub async fn claim(&self, cluster: &Cluster, number: u64, delay: Duration) {
        let start = async |engine, release: &Release| match (release.start)(
            engine,
            format!("claim-{number}"),
        )
        .await
        {
            // Another release has stored the start, and its answer was lost.
            Err(Error::BadState(_)) => Ok(None),
            started => started.map(Some),
        };
        let Some(id) = cluster.call_any_release(start).await else { return };
        sleep(delay).await;
        let Some(token) = self.0.lock().tokens.get(&id).cloned() else { return };
        let approve = async |engine, release: &Release| {
            (release.approve)(&engine, &token).harmless_when_late().await
        };
        cluster.call_any_release(approve).await;
    }

    /// Once a listener has heard of a claim, it must hear all the rest, unless it was removed.
    pub fn audit<'a>(
        &self,
        claims: impl Iterator<Item = &'a Summary>,
        has_lost_commits: bool,
    ) -> Vec<String> {
        let files = &mut *self.0.lock();
        let mut violations = std::mem::take(&mut files.violations);
        for claim in claims.filter(|_| !has_lost_commits && !files.listeners_removed) {
            let Some((sequences, has_ended)) = files.heard.get(&claim.id) else { continue };
            let span =
                sequences.first().zip(sequences.last()).map(|(first, last)| last - first + 1);
            if !has_ended || span != Some(sequences.len() as u32) {
                violations.push(format!(
                    "deploys: the listener of {} heard only {sequences:?}",
                    claim.id
                ));
            }
        }
        violations
    }
}

impl<S: SagaState + Serialize> Listener<S> for Office {
    async fn on_step_processed(&self, notice: &Notice<S>) -> ListenerResult {
        self.record_loss(notice.saga_id(), "the listener", notice.state());
        self.hear(notice, false)
    }
    async fn on_process_failed(&self, notice: &Notice<S>) -> ListenerResult {
        self.hear(notice, false)
    }
    async fn on_step_reverted(&self, notice: &Notice<S>) -> ListenerResult {
        self.hear(notice, false)
    }
    async fn on_needs_attention(&self, notice: &Notice<S>) -> ListenerResult {
        self.hear(notice, false)
    }
    async fn on_finished(&self, notice: &Notice<S>) -> ListenerResult {
        self.record_loss(notice.saga_id(), "the listener", notice.state());
        self.hear(notice, true)
    }
}
