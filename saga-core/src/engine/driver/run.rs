//! The driver's loop.

use tracing::Instrument;

use super::{
    listener_task::ListenerTask,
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
        let RunPermit { active, slot, memory } = permit;
        drop((listener, slot, memory, quarantine));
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
            if let Some((delivered, error)) = self.listener.as_ref().and_then(ListenerTask::failure)
            {
                Box::pin(self.delay_listener(delivered, Some(error))).await?;
            } else if self.journal.instance.running {
                self.attempt(owner).await?;
            } else {
                Box::pin(self.await_listener(owner)).await?;
            }
        }
        Ok(())
    }
}
