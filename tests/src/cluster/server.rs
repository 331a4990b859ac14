//! A database server that one test, or one chaos run, has to itself.

use std::{net::TcpListener, time::Duration};

use anyhow::{Context, ensure};
use tempfile::TempDir;
use tokio::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/servers");

/// The first of six free ports on loopback.
pub fn free_ports() -> anyhow::Result<u16> {
    // Below the ports that the system hands to clients, one of which could take it during a restart.
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut ports = (0..100).map(|_| rand::random_range(10_000..25_000));
    ports.find(|&port| (port..port + 6).all(is_free)).context("no free port")
}

/// A server from `scripts/servers`, which is stopped and deleted on drop.
pub struct OwnServer {
    name: String,
    url: String,
    first_port: u16,
    folder: TempDir,
}

impl OwnServer {
    /// Starts `postgres`, `mariadb` or `mysql` on a free port.
    pub async fn start(name: &str) -> anyhow::Result<Self> {
        let first_port = free_ports()?;
        let (name, folder) = (name.to_owned(), tempfile::tempdir()?);
        let mut server = Self { name, url: String::new(), first_port, folder };
        let exports = server.run("start", None).await?;
        let url = exports.lines().find_map(|line| line.split_once("_URL="));
        server.url = url.context("the script gave no URL")?.1.to_owned();
        Ok(server)
    }

    /// The URL of its first database.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Kills it without warning, and waits until it is back.
    pub async fn restart(&self) -> anyhow::Result<()> {
        self.run("restart", None).await.map(drop)
    }

    /// Restarts it with a replica, for which a commit waits if that is `synchronous`.
    pub async fn replicate(&self, synchronous: bool) -> anyhow::Result<()> {
        self.run("replicate", Some(if synchronous { "sync" } else { "async" })).await.map(drop)
    }

    /// Cuts the replica off, kills the server `lag` later, and promotes the replica in its place.
    pub async fn fail_over(&self, lag: Duration) -> anyhow::Result<()> {
        self.run("fail-over", Some(&lag.as_secs_f64().to_string())).await.map(drop)
    }

    async fn run(&self, command: &str, how: Option<&str>) -> anyhow::Result<String> {
        let mut script = Command::from(self.script(command));
        let output = script.arg(&self.name).args(how).kill_on_drop(true).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    fn script(&self, command: &str) -> std::process::Command {
        let mut script = std::process::Command::new(SCRIPT);
        script.arg(command).env("SAGA_SERVERS_DIR", self.folder.path());
        script.env("SAGA_SERVERS_PORT", self.first_port.to_string());
        script
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        self.script("stop").status().ok();
    }
}
