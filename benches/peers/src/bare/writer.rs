//! Group commit: writes that queue up during one commit share the next.

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::batch::{Batch, Write};

const MAX_BATCH: usize = 512;

pub trait Backend: Sized + Send + Sync + 'static {
    /// Connects and creates the tables.
    async fn open(url: &str) -> Result<Self>;

    /// Writes the batch atomically and durably.
    fn commit(&self, batch: Batch) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone)]
pub struct Writer(mpsc::UnboundedSender<(Write, oneshot::Sender<()>)>);

/// The task ends at the first error, or when the last [`Writer`] is dropped.
pub fn start(backend: impl Backend) -> (Writer, JoinHandle<Result<()>>) {
    let (sender, mut queue) = mpsc::unbounded_channel();
    let writer = Writer(sender);
    let task = tokio::spawn(async move {
        let (mut queued, mut waiting) = (Vec::new(), Vec::new());
        while queue.recv_many(&mut queued, MAX_BATCH).await > 0 {
            let mut batch = Batch::default();
            for (write, committed) in queued.drain(..) {
                batch.push(write);
                waiting.push(committed);
            }
            backend.commit(batch).await?;
            for committed in waiting.drain(..) {
                // Nobody is listening once the run has failed.
                let _ = committed.send(());
            }
        }
        Ok(())
    });
    (writer, task)
}

impl Writer {
    /// Returns once the write is durable.
    pub async fn commit(&self, write: Write) -> Result<()> {
        let (committed, wait) = oneshot::channel();
        self.0.send((write, committed)).ok().context("the commit loop has ended")?;
        wait.await.context("the commit failed")
    }
}
