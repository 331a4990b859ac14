//! The driver's loop.

use tracing::Instrument;

use super::{
    listener_task::{ListenerTask, Undelivered},
    state::{Driver, Lost},
};
use crate::engine::{admission::RunPermit, telemetry::trace};

impl Driver<'_> {
    /// Runs the saga for as long as this node has it.
    pub async fn run(mut self) {
        let span = trace::saga_span(&self.journal.instance);
        let released = self.run_while_owned().instrument(span).await;
        let Self {
            node, permit, journal, overrun_thread, listener, quarantine, was_cut_back, ..
        } = self;
        let RunPermit { active, slot, listener_slot, service, memory } = permit;
        drop((listener, slot, listener_slot, service, memory, quarantine));
        // The saga stays active until its thread returns, so this node cannot retry or undo the
        // step while the first call still runs.
        if let Some(thread) = overrun_thread {
            drop(thread.await);
        }
        drop(active);
        if released.is_ok() {
            node.schedule(&journal.instance);
        } else if was_cut_back {
            node.wakeups.dropped_saga.notify_one();
        }
    }

    async fn run_while_owned(&mut self) -> Result<(), Lost> {
        self.feed_listener();
        while let Some(owner) = self.journal.instance.owner {
            let saga = &self.journal.instance;
            let may_work = !self.node.tasks.draining.is_set();
            match self.listener.as_ref().and_then(ListenerTask::failure) {
                Some((delivered, Undelivered::Failed(error))) => {
                    Box::pin(self.delay_listener(delivered, error)).await?;
                }
                _ if saga.running => self.attempt(owner).await?,
                _ if let Some(signal) = saga.due_signal().filter(|_| may_work) => {
                    Box::pin(self.answer_signal(signal.clone())).await?;
                }
                _ if may_work && saga.wants_locks() => Box::pin(self.request_locks()).await?,
                Some((_, Undelivered::Unreadable(reason))) => {
                    Box::pin(self.decline(reason)).await?
                }
                None => Box::pin(self.await_listener(owner)).await?,
            }
        }
        Ok(())
    }
}
