//! The faults, and when they strike.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use rand::{RngExt, rngs::StdRng, seq::SliceRandom};
use saga_tests::cluster::OwnServer;
use sea_orm::{ConnectOptions, ConnectionTrait, Database, DbBackend};
use tokio::time::sleep;

use crate::{Args, fleet::Fleet, plan::moment};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// SIGKILL to a node.
    Kill,
    /// SIGSTOP to a node, for up to two and a half leases.
    Freeze,
    /// A node's connections to the database drop.
    Drop,
    /// A node cannot reach the database, for up to two and a half leases.
    Partition,
    /// A node's open connections carry nothing more, and stay open.
    Silence,
    /// The application takes every connection of a node's pool.
    FullPool,
    /// SIGKILL to the database. This and the rest need `--server`.
    Restart,
    /// The connections that are opened for a while stay read-only, like those to an old primary.
    ReadOnly,
    /// The server cancels statements after 5 ms, for a while.
    StatementTimeout,
    /// A replica that is up to 300 ms behind is promoted.
    LaggingFailover,
    /// A synchronous replica is promoted, so nothing may be lost.
    SyncFailover,
    /// The nodes are replaced by this release, one after another. `--upgrade-from` does it once.
    #[value(skip)]
    Upgrade,
}

pub struct Strike {
    pub fault: Fault,
    /// It comes `delay` after this order has been started.
    pub order: u64,
    pub delay: Duration,
    /// The first order that waits until the damage is repaired.
    pub holds_from: u64,
    /// Whether the nodes are given time to finish all that they have, after a kill.
    drains: bool,
    node: usize,
    duration: Duration,
}

/// One strike in each equal part of the run, with the kinds in equal shares.
pub fn schedule(args: &Args, random: &mut StdRng) -> anyhow::Result<Vec<Strike>> {
    let networked = args.store.as_ref().is_none_or(|url| !url.starts_with("sqlite"));
    let is_possible = |fault: &Fault| match fault {
        Fault::Kill | Fault::Freeze => true,
        Fault::Drop | Fault::Partition => networked,
        // The last release does not survive these.
        Fault::Silence | Fault::FullPool => networked && args.upgrade_from.is_none(),
        Fault::Restart => args.server.is_some(),
        Fault::ReadOnly
        | Fault::StatementTimeout
        | Fault::LaggingFailover
        | Fault::SyncFailover => args.server.as_ref().is_some_and(|server| server != "mysql"),
        Fault::Upgrade => false,
    };
    ensure!(
        args.only.iter().all(is_possible),
        "faults of connections need a database server, and faults of the server need `--server`"
    );
    ensure!(
        args.faults + u64::from(args.upgrade_from.is_some()) <= args.sagas.get(),
        "there may be at most one fault for each saga"
    );
    let kinds = if args.only.is_empty() { Fault::value_variants() } else { &args.only };
    let kinds = kinds.iter().copied().filter(is_possible).cycle();
    let mut faults: Vec<_> = kinds.take(args.faults as usize).collect();
    faults.shuffle(random);
    if args.upgrade_from.is_some() {
        faults.insert(faults.len() / 2, Fault::Upgrade);
    }
    let parts = faults.len() as u64;
    let part = |n| n * args.sagas.get() / parts;
    let strike = |(n, fault)| Strike {
        fault,
        order: random.random_range(part(n)..part(n + 1)),
        delay: moment(random) / 10,
        holds_from: part(n + 1),
        drains: n % 3 == 2,
        node: random.random_range(0..args.nodes.get()),
        duration: Duration::from_millis(args.lease_ms).mul_f64(random.random_range(0.5..2.5)),
    };
    Ok((0..).zip(faults).map(strike).collect())
}

impl Strike {
    /// Sets up what it needs, before the orders that it is to meet are placed.
    pub async fn prepare(&self, server: Option<&OwnServer>) -> anyhow::Result<()> {
        match (self.fault, server) {
            (Fault::LaggingFailover, Some(server)) => server.replicate(false).await,
            (Fault::SyncFailover, Some(server)) => server.replicate(true).await,
            _ => Ok(()),
        }
    }

    /// Does the damage, and returns once it is repaired.
    pub async fn land(&self, fleet: &Fleet, server: Option<&OwnServer>) -> anyhow::Result<()> {
        let server = || server.context("no server");
        let host = &fleet.hosts[self.node];
        let proxy = || host.proxy.as_ref().context("no proxy");
        match self.fault {
            Fault::Kill => {
                host.replace().await?;
                // Kills that each came just as the node recovers would make a saga look like their cause.
                sleep(self.duration * 2).await;
                // On a slow machine no wait is long enough, so every third one goes by progress.
                if self.drains {
                    fleet.until_idle().await;
                }
            }
            Fault::Freeze => {
                host.node().freeze().await?;
                sleep(self.duration).await;
                host.node().thaw().await?;
            }
            Fault::Drop => {
                // Several cuts, so that some fall between a commit and its reply.
                for _ in 0..5 {
                    proxy()?.cut();
                    sleep(self.duration / 50).await;
                }
            }
            Fault::Partition => {
                proxy()?.set_down(true);
                sleep(self.duration).await;
                proxy()?.set_down(false);
            }
            Fault::Upgrade => {
                for host in &fleet.hosts {
                    host.upgrade().await?;
                    // Long enough for the old nodes' leases to run out while they still run.
                    sleep(self.duration * 3).await;
                }
            }
            Fault::Silence => proxy()?.silence(),
            Fault::FullPool => host.node().fill_pool(self.duration).await?,
            Fault::Restart => server()?.restart().await?,
            Fault::ReadOnly => {
                let settings = ["default_transaction_read_only = on", "tx_read_only = 1"];
                self.reconnect_with(settings, fleet, server()?).await?;
            }
            Fault::StatementTimeout => {
                let settings = ["statement_timeout = 5", "max_statement_time = 0.005"];
                self.reconnect_with(settings, fleet, server()?).await?;
                // A setting stays with its connection, and this one is no reason to replace that.
                fleet.cut();
            }
            Fault::LaggingFailover | Fault::SyncFailover => {
                server()?.fail_over(self.delay * 10).await?
            }
        }
        Ok(())
    }

    /// Cuts every connection, and for a while gives new ones a setting: PostgreSQL's, or MariaDB's.
    async fn reconnect_with(
        &self,
        [postgres, mariadb]: [&str; 2],
        fleet: &Fleet,
        server: &OwnServer,
    ) -> anyhow::Result<()> {
        let admin =
            Database::connect(ConnectOptions::new(server.url()).max_connections(1).to_owned());
        let admin = admin.await?;
        let (set, setting) = match admin.get_database_backend() {
            DbBackend::Postgres => ("ALTER DATABASE postgres SET", postgres),
            _ => ("SET GLOBAL", mariadb),
        };
        admin.execute_unprepared(&format!("{set} {setting}")).await?;
        fleet.cut();
        sleep(self.duration).await;
        let (name, _) = setting.split_once(' ').context("not a setting")?;
        admin.execute_unprepared(&format!("{set} {name} = DEFAULT")).await?;
        Ok(())
    }
}
