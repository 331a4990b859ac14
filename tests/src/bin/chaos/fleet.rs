//! The nodes, each behind a proxy of its own unless the database is a file.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use saga_tests::cluster::{NodeProcess, NodeSettings, Participants, Proxy};

pub struct Fleet {
    pub seats: Vec<Seat>,
}

/// The place of one node, and of those that replace it.
pub struct Seat {
    pub proxy: Option<Proxy>,
    node: RwLock<Arc<NodeProcess>>,
    settings: NodeSettings,
    participants: Participants,
}

impl Seat {
    async fn new(mut settings: NodeSettings, participants: Participants) -> anyhow::Result<Self> {
        let mut proxy = None;
        if !settings.url.starts_with("sqlite") {
            settings.url = proxy.insert(Proxy::to(&settings.url).await?).url().to_owned();
        }
        let node = RwLock::new(boot(&settings, &participants).await?);
        Ok(Self { proxy, node, settings, participants })
    }

    pub fn node(&self) -> Arc<NodeProcess> {
        self.node.read().clone()
    }

    /// Kills the node, and boots another.
    pub async fn replace(&self) -> anyhow::Result<()> {
        self.node().kill().await?;
        let node = boot(&self.settings, &self.participants).await?;
        *self.node.write() = node;
        Ok(())
    }
}

async fn boot(settings: &NodeSettings, to: &Participants) -> anyhow::Result<Arc<NodeProcess>> {
    let node = NodeProcess::spawn(std::env::current_exe()?, settings, to.clone())?;
    node.active_sagas().await?;
    Ok(Arc::new(node))
}

impl Fleet {
    pub async fn boot(
        nodes: usize,
        settings: &NodeSettings,
        participants: &Participants,
    ) -> anyhow::Result<Self> {
        let seats = (0..nodes).map(|_| Seat::new(settings.clone(), participants.clone()));
        Ok(Self { seats: futures_util::future::try_join_all(seats).await? })
    }

    /// Repeats a call on one node after another until it is answered, as a client would.
    pub async fn insist<T>(&self, call: impl AsyncFn(&NodeProcess) -> anyhow::Result<T>) -> T {
        loop {
            let node = self.seats[rand::random_range(0..self.seats.len())].node();
            match call(&node).await {
                Ok(answer) => return answer,
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}
