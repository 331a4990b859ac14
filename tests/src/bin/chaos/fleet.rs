//! The nodes, each behind a proxy of its own unless the database is a file.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use saga_core::{Delivery, ResumeToken, SagaId};
use saga_tests::cluster::{NodeProcess, NodeSettings, Participants, Proxy};

use crate::customer::Nodes;

pub struct Fleet {
    pub hosts: Vec<Host>,
}

/// The place of one node, and of those that replace it.
pub struct Host {
    pub proxy: Option<Proxy>,
    node: RwLock<Arc<NodeProcess>>,
    program: RwLock<PathBuf>,
    settings: NodeSettings,
    participants: Participants,
}

impl Host {
    async fn new(
        program: &Path,
        mut settings: NodeSettings,
        participants: Participants,
    ) -> anyhow::Result<Self> {
        let mut proxy = None;
        if !settings.url.starts_with("sqlite") {
            settings.url = proxy.insert(Proxy::to(&settings.url).await?).url().to_owned();
        }
        let node = RwLock::new(boot(program, &settings, &participants).await?);
        Ok(Self { proxy, node, program: program.to_owned().into(), settings, participants })
    }

    pub fn node(&self) -> Arc<NodeProcess> {
        self.node.read().clone()
    }

    /// Kills the node, and boots another.
    pub async fn replace(&self) -> anyhow::Result<()> {
        self.node().kill().await?;
        let program = self.program.read().clone();
        let node = boot(&program, &self.settings, &self.participants).await?;
        *self.node.write() = node;
        Ok(())
    }

    /// Boots this release beside the node, as a rolling deploy does, and only then kills the node.
    pub async fn upgrade(&self) -> anyhow::Result<()> {
        let program = std::env::current_exe()?;
        let new = boot(&program, &self.settings, &self.participants).await?;
        *self.program.write() = program;
        let old = std::mem::replace(&mut *self.node.write(), new);
        old.kill().await
    }
}

async fn boot(
    program: &Path,
    settings: &NodeSettings,
    to: &Participants,
) -> anyhow::Result<Arc<NodeProcess>> {
    let node = NodeProcess::spawn(program, settings, to.clone())?;
    node.active_sagas().await?;
    Ok(Arc::new(node))
}

impl Fleet {
    pub async fn boot(
        program: &Path,
        nodes: usize,
        settings: &NodeSettings,
        participants: &Participants,
    ) -> anyhow::Result<Self> {
        let hosts = (0..nodes).map(|_| Host::new(program, settings.clone(), participants.clone()));
        Ok(Self { hosts: futures_util::future::try_join_all(hosts).await? })
    }

    /// Drops every node's connections.
    pub fn cut(&self) {
        self.hosts.iter().filter_map(|host| host.proxy.as_ref()).for_each(Proxy::cut);
    }

    /// Waits until no node has had a saga for several polls in a row.
    pub async fn until_idle(&self) {
        let mut quiet_polls = 0;
        while quiet_polls < 4 {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let active = self.hosts.iter().map(async |host| host.node().active_sagas().await);
            let active = futures_util::future::join_all(active).await;
            let is_idle = active.iter().all(|count| matches!(count, Ok(0)));
            quiet_polls = if is_idle { quiet_polls + 1 } else { 0 };
        }
    }

    /// Repeats a call on one node after another until it is answered, as a client would.
    async fn call_until_answered<T>(
        &self,
        call: impl AsyncFn(&NodeProcess) -> anyhow::Result<T>,
    ) -> T {
        loop {
            let node = self.hosts[rand::random_range(0..self.hosts.len())].node();
            match call(&node).await {
                Ok(answer) => return answer,
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

impl Nodes for Fleet {
    async fn start(&self, order: u64) -> SagaId {
        self.call_until_answered(async |node| node.start(order).await).await
    }

    async fn cancel(&self, saga: &SagaId) -> bool {
        self.call_until_answered(async |node| node.cancel(saga).await).await
    }

    async fn resume(&self, token: &ResumeToken, receipt: u64) -> Delivery {
        self.call_until_answered(async |node| node.resume(token, receipt).await).await
    }
}
