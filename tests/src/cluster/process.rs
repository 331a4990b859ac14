//! A node in a process of its own, driven through its standard input and output.

use std::{path::Path, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use futures_util::{FutureExt, future::join_all};
use saga_core::{Delivery, Engine, Error, Refusal, ResumeToken, SagaId};
use saga_store_seaorm::SeaOrmStore;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    process::{Child, Command},
    sync::{Mutex, SetOnce},
};
use tracing_subscriber::EnvFilter;

use super::{Answer, Charge, Order, Participants, PlaceOrder, wire::Peer, with_orders};
use crate::PATIENCE;

/// Holds a node's settings. A command line would show the URL's password.
const SETTINGS: &str = "SAGA_TEST_NODE";

/// How a node is configured. `None` leaves the default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct NodeSettings {
    /// The database.
    pub url: String,
    /// The store's table prefix.
    pub prefix: Option<String>,
    /// The engine's lease.
    pub lease: Option<Duration>,
    /// Its poll interval.
    pub poll: Option<Duration>,
    /// How many sagas it runs at once.
    pub concurrency: Option<u32>,
    /// How many of them may be at the first step.
    pub stock_limit: Option<u32>,
    /// How many attempts of that step all nodes make in a second.
    pub stock_rate: Option<u32>,
}

#[derive(Serialize, Deserialize)]
enum Instruction {
    Start(u64),
    Resume(ResumeToken, u64),
    Cancel(SagaId),
    CountActive,
    FillPool(Duration),
    ShutDown,
}

/// A running node, which is killed on drop. Its calls fail once it has died.
pub struct NodeProcess {
    child: Mutex<Child>,
    peer: Peer,
}

impl NodeProcess {
    /// Runs `program`, which must call [`serve_if_node`]. It does not wait for the node to boot.
    pub fn spawn(
        program: impl AsRef<Path>,
        settings: &NodeSettings,
        participants: Participants,
    ) -> anyhow::Result<Self> {
        let mut child = Command::new(program.as_ref())
            .env(SETTINGS, serde_json::to_string(settings)?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (input, output) = child.stdout.take().zip(child.stdin.take()).context("no pipes")?;
        let peer = Peer::connect(input, output, move |request| participants(request));
        Ok(Self { child: Mutex::new(child), peer })
    }

    async fn ask<T: DeserializeOwned>(&self, instruction: Instruction) -> anyhow::Result<T> {
        let answer: Result<T, String> =
            self.peer.ask(instruction).await.context("the node died")?;
        answer.map_err(|error| anyhow!(error))
    }

    /// Starts an order, whose business key is its number.
    pub async fn start(&self, order: u64) -> anyhow::Result<SagaId> {
        self.ask(Instruction::Start(order)).await
    }

    /// Sends a callback, and returns what became of it.
    pub async fn resume(&self, token: &ResumeToken, receipt: u64) -> anyhow::Result<Delivery> {
        let answer: Value = self.ask(Instruction::Resume(token.clone(), receipt)).await?;
        let all = [Delivery::Accepted, Delivery::Duplicate, Delivery::Stale, Delivery::Unknown];
        all.into_iter().find(|delivery| json!(delivery) == answer).context("not a delivery")
    }

    /// Cancels a saga. `false` if that comes too late.
    pub async fn cancel(&self, saga: &SagaId) -> anyhow::Result<bool> {
        self.ask(Instruction::Cancel(saga.clone())).await
    }

    /// How many sagas it has in memory. Like every call, it first waits for the node to boot.
    pub async fn active_sagas(&self) -> anyhow::Result<usize> {
        self.ask(Instruction::CountActive).await
    }

    /// Takes every connection of its store's pool for a while, as the application might.
    pub async fn fill_pool(&self, duration: Duration) -> anyhow::Result<()> {
        self.ask(Instruction::FillPool(duration)).await
    }

    /// Shuts its engine down gracefully, and returns whether that drained it.
    pub async fn shut_down(&self) -> anyhow::Result<bool> {
        self.ask(Instruction::ShutDown).await
    }

    /// Sends SIGKILL, and waits for the process to end.
    pub async fn kill(&self) -> anyhow::Result<()> {
        Ok(self.child.lock().await.kill().await?)
    }

    /// Sends SIGSTOP.
    pub async fn freeze(&self) -> anyhow::Result<()> {
        self.signal("STOP").await
    }

    /// Sends SIGCONT.
    pub async fn thaw(&self) -> anyhow::Result<()> {
        self.signal("CONT").await
    }

    /// Waits until the process has ended.
    pub async fn died(&self) {
        self.peer.gone().await;
    }

    /// The most memory that it has had, in KiB. Only Linux tells.
    pub async fn peak_memory(&self) -> Option<u64> {
        let pid = self.child.lock().await.id()?;
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
    }

    async fn signal(&self, name: &str) -> anyhow::Result<()> {
        // While the lock is held nobody reaps the child, so the id stays its own.
        let child = self.child.lock().await;
        let script = format!("kill -s {name} {}", child.id().context("the node died")?);
        ensure!(Command::new("sh").args(["-c", &script]).status().await?.success(), "{script}");
        Ok(())
    }
}

/// If [`NodeProcess::spawn`] started this process, runs the node until its parent goes, and exits.
pub async fn serve_if_node() {
    let Ok(settings) = std::env::var(SETTINGS) else { return };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::from_default_env())
        .with_writer(std::io::stderr)
        .init();
    let served = serve(&settings).await.inspect_err(|error| eprintln!("a node failed: {error:#}"));
    std::process::exit(served.is_err().into());
}

async fn serve(settings: &str) -> anyhow::Result<()> {
    let booted = Arc::new(SetOnce::<(Engine, SeaOrmStore)>::new());
    let engine = booted.clone();
    let parent = Peer::connect(tokio::io::stdin(), tokio::io::stdout(), move |instruction| {
        let engine = engine.clone();
        async move { obey(engine.wait().await, instruction).await.map_err(|error| error.to_string()) }
            .boxed()
    });
    let peer = parent.clone();
    let participants: Participants = Arc::new(move |request| {
        let peer = peer.clone();
        async move { peer.ask(request).await.unwrap_or(Answer::Crash) }.boxed()
    });
    booted.set(boot(serde_json::from_str(settings)?, participants).await?)?;
    parent.gone().await;
    Ok(())
}

async fn boot(
    settings: NodeSettings,
    participants: Participants,
) -> anyhow::Result<(Engine, SeaOrmStore)> {
    let mut options = SeaOrmStore::options();
    if let Some(prefix) = settings.prefix {
        options = options.table_prefix(prefix);
    }
    let store = options.connect(settings.url).await?;
    let engine = Engine::builder(store.clone());
    let mut engine = with_orders(engine, participants).store_timeout(PATIENCE).timeout(PATIENCE);
    if let Some(lease) = settings.lease {
        engine = engine.lease(lease);
    }
    if let Some(interval) = settings.poll {
        engine = engine.poll_interval(interval);
    }
    if let Some(sagas) = settings.concurrency {
        engine = engine.concurrency(sagas);
    }
    if let Some(attempts) = settings.stock_limit {
        engine = engine.service_limit("stock", attempts);
    }
    if let Some(per_second) = settings.stock_rate {
        engine = engine.service_rate("stock", per_second);
    }
    Ok((engine.build().await?, store))
}

async fn obey(
    (engine, store): &(Engine, SeaOrmStore),
    instruction: Instruction,
) -> Result<Value, Error> {
    Ok(match instruction {
        Instruction::Start(number) => {
            json!(engine.start::<PlaceOrder>(number.to_string(), Order::new(number)).await?.id())
        }
        Instruction::Resume(token, receipt) => {
            json!(engine.resume::<Charge>(&token, receipt).harmless_when_late().await?)
        }
        Instruction::Cancel(saga) => match engine.cancel(&saga, "the customer left").await {
            Err(Error::Refused(Refusal::Finished(_) | Refusal::PastPivot)) => {
                json!(false)
            }
            cancelled => cancelled.map(|()| json!(true))?,
        },
        Instruction::CountActive => json!(engine.health().active_sagas),
        Instruction::FillPool(duration) => {
            let hog = async |_| {
                let transaction = store.begin().await;
                tokio::time::sleep(duration / 2).await;
                drop(transaction);
            };
            join_all((0..20).map(hog)).await;
            json!(())
        }
        Instruction::ShutDown => json!(engine.shutdown(PATIENCE / 3).await),
    })
}
