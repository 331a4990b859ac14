//! Appending to a saga from outside: a start, a callback, a signal or an operator's action.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    sync::{OwnedMutexGuard, oneshot},
    time::{Instant, sleep, timeout},
};

use super::{driver::Driver, error::Error, journal::Journal, node::Node, seat::Seat};
use crate::{
    machine::instance::Instance,
    model::{entry::Change, ids::SagaId},
    store::{Verdict, Write},
};

/// A write, the journal that it leaves, and the seat that runs the saga on if it is committed.
pub(super) struct Proposal {
    pub journal: Arc<Journal>,
    pub write: Write,
    pub seat: Option<Seat>,
    pub loaded: Option<Box<dyn std::any::Any + Send>>,
}

impl Node {
    /// Commits in a task of its own, so that a caller who leaves cannot strand the saga.
    ///
    /// Returns whether it was committed; if not, it conflicted.
    pub async fn propose(
        self: &Arc<Self>,
        proposal: Proposal,
        turn: Option<OwnedMutexGuard<()>>,
    ) -> Result<bool, Error> {
        // Writes must not pile up behind an outage.
        if self.writer.outage.error().is_some() {
            self.bounded(self.writer.outage.over().map(Ok)).await?;
        }
        let (node, (reply, verdict)) = (self.clone(), oneshot::channel());
        self.spawn(async move {
            let Proposal { journal, write, seat, loaded } = proposal;
            let verdict = node.commit(&journal, write).await;
            let committed = verdict == Ok(Verdict::Committed);
            drop(turn);
            let seat = seat.filter(|_| committed);
            // The caller may have stopped waiting.
            let _ = reply.send(verdict);
            if let Some(seat) = seat {
                if let Some(mut driver) = Driver::new(&node, seat, journal) {
                    driver.loaded = loaded.map(|state| (0, state));
                    driver.run().await;
                }
            } else if committed {
                node.schedule(&journal);
                node.present.door(&journal.instance.id).inspect(|door| door.bell.notify_one());
            }
        });
        let verdict =
            timeout(self.settings.patience, verdict).await.map_err(|_| Error::Unconfirmed)?;
        match verdict.map_err(|_| Error::ShutDown)?? {
            Verdict::Committed => Ok(true),
            Verdict::Conflict => Ok(false),
            Verdict::Rejected(reason) => Err(Error::Rejected(reason)),
        }
    }

    /// Appends what `decide` makes of the saga as it stands, deciding afresh after each conflict.
    ///
    /// The write also deletes the `consumed` signals, even if there is nothing to append.
    pub async fn amend<T>(
        self: &Arc<Self>,
        id: &SagaId,
        consumed: &[i64],
        decide: impl Fn(&Instance) -> Result<(Option<Change>, T), Error>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        for round in 0.. {
            let (turn, mut journal) = self
                .bounded(async {
                    let turn = match self.present.door(id) {
                        Some(door) => Some(door.turn.lock_owned().await),
                        None => None,
                    };
                    Ok((turn, self.load_to_write(id).await?))
                })
                .await?;
            let (change, answer) = decide(&journal.instance)?;
            let Some(change) = change else {
                self.recent.remember(&journal);
                return self.consume(consumed).await.map(|()| answer);
            };
            // Taking the saga in the same entry saves a poll, a read and a commit.
            let (mut seat, now, graphs) = (None, self.clock.now(), self.catalog.graphs());
            let mut write =
                Arc::make_mut(&mut journal).append(change.into(), now, &graphs, |saga| {
                    let me = self.lease.current()?;
                    seat = Seat::try_take(self, saga);
                    Some(seat.as_ref()?.custody(self, me, saga, 0))
                })?;
            write.consumed = consumed.to_vec();
            if self.propose(Proposal { journal, write, seat, loaded: None }, turn).await? {
                return Ok(answer);
            } else if began.elapsed() > self.settings.patience {
                break;
            } else if round > 0 {
                sleep(Duration::from_millis(rand::random_range(0..=round.min(20)))).await;
            }
        }
        Err(Error::Contended)
    }

    pub async fn consume(&self, signals: &[i64]) -> Result<(), Error> {
        if !signals.is_empty() {
            self.writer
                .ask(Arc::new(Write { consumed: signals.to_vec(), ..Write::default() }))
                .await?;
        }
        Ok(())
    }
}
