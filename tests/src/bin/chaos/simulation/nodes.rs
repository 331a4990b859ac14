//! The simulated nodes, which run with the engine's default settings.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use saga_core::{Delivery, Engine, Error, Refusal, ResumeToken, SagaId};
use saga_tests::{
    cluster::{Charge, Order, Participants, PlaceOrder, with_orders},
    delivery::Depot,
    market::Market,
};
use tokio::time::sleep;

use super::{
    database::{Database, Link, Network, until_thawed},
    deploys::{Office, RELEASES, Release},
    transfers::Bank,
    watched::Watched,
};
use crate::customer::Nodes;

const RETRY: Duration = Duration::from_millis(200);

pub struct Cluster {
    pub hosts: Vec<Host>,
    random: RefCell<StdRng>,
}

/// The place of one node, and of those that replace it.
pub struct Host {
    pub network: Arc<Watched<Network>>,
    /// The index of the release that its next node has.
    pub next_release: Cell<usize>,
    engine: RefCell<Option<(Engine, &'static Release)>>,
    services: Services,
    database: Arc<Database>,
}

/// What the sagas of every node call.
#[derive(Clone)]
pub struct Services {
    pub participants: Participants,
    pub office: Office,
    pub bank: Bank,
    pub market: Market,
}

impl Host {
    /// Tries until the database lets it, as a supervisor would.
    async fn boot(&self) {
        loop {
            let link = Link { database: self.database.clone(), network: self.network.clone() };
            let release = &RELEASES[self.next_release.get()];
            let engine = Depot::default().register(with_orders(Engine::builder(link), self.line()));
            let Services { office, bank, market, .. } = &self.services;
            match (release.register)(bank.register(engine).saga(market.saga()), office)
                .build()
                .await
            {
                Ok(engine) => return drop(self.engine.replace(Some((engine, release)))),
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// The participants, whom a frozen node neither reaches nor hears.
    fn line(&self) -> Participants {
        let (network, participants) = (self.network.clone(), self.services.participants.clone());
        Arc::new(move |request| {
            let (network, participants) = (network.clone(), participants.clone());
            async move {
                until_thawed(&network).await;
                let answer = participants(request).await;
                until_thawed(&network).await;
                answer
            }
            .boxed()
        })
    }

    /// Stops the node, gracefully if it is given time, and boots another after `pause`.
    pub async fn replace(&self, grace: Option<Duration>, pause: Duration) {
        let Some((engine, _)) = self.engine.take() else { return };
        match grace {
            Some(grace) => _ = engine.shutdown(grace).await,
            None => engine.crash().await,
        }
        sleep(pause).await;
        self.boot().await;
    }
}

impl Cluster {
    pub async fn boot(
        database: &Arc<Database>,
        nodes: usize,
        services: Services,
        random: &mut StdRng,
    ) -> Self {
        let host = |_| Host {
            network: Arc::default(),
            next_release: random.random_range(0..RELEASES.len()).into(),
            engine: RefCell::default(),
            services: services.clone(),
            database: database.clone(),
        };
        let hosts: Vec<_> = (0..nodes).map(host).collect();
        join_all(hosts.iter().map(Host::boot)).await;
        Self { hosts, random: StdRng::from_rng(random).into() }
    }

    pub async fn call_until_answered<T>(
        &self,
        call: impl AsyncFn(Engine) -> Result<T, Error>,
    ) -> T {
        self.call_any_release(async |engine, _| call(engine).await).await
    }

    pub async fn call_any_release<T>(
        &self,
        call: impl AsyncFn(Engine, &Release) -> Result<T, Error>,
    ) -> T {
        loop {
            let host = &self.hosts[self.random.borrow_mut().random_range(0..self.hosts.len())];
            let engine = host.engine.borrow().clone();
            if let Some((engine, release)) = engine
                && let Ok(answer) = call(engine, release).await
            {
                return answer;
            }
            sleep(RETRY).await;
        }
    }

    /// Replaces each node in turn with the release that can read everything.
    pub async fn deploy_last_release(&self) {
        for host in &self.hosts {
            host.next_release.set(RELEASES.len() - 1);
            host.replace(Some(RETRY), RETRY).await;
        }
    }

    /// With the faults over, each node must be ready, and have nothing left to do.
    pub async fn shut_down(&self) -> Vec<String> {
        sleep(Duration::from_secs(10)).await;
        let mut violations = Vec::new();
        for (engine, _) in self.hosts.iter().filter_map(|host| host.engine.take()) {
            let health = engine.health();
            if !health.ready || health.active_sagas + health.stuck_sagas > 0 {
                violations.push(format!("health: {health:?}"));
            }
            engine.shutdown(Duration::ZERO).await;
        }
        violations
    }
}

impl Nodes for Cluster {
    async fn start(&self, order: u64) -> SagaId {
        let start = async |engine: Engine| {
            engine.start::<PlaceOrder>(order.to_string(), Order::new(order)).await
        };
        self.call_until_answered(start).await.id().clone()
    }

    async fn cancel(&self, saga: &SagaId) -> bool {
        let cancel = async |engine: Engine| match engine.cancel(saga, "the customer left").await {
            Err(Error::Refused(Refusal::Finished(_) | Refusal::PastPivot)) => Ok(false),
            cancelled => cancelled.map(|()| true),
        };
        self.call_until_answered(cancel).await
    }

    async fn resume(&self, token: &ResumeToken, receipt: u64) -> Delivery {
        // The listener hears of a late one, which is how the audit learns of it.
        let resume = async |engine: Engine| {
            engine.resume::<Charge>(token, receipt).harmless_when_late().await
        };
        self.call_until_answered(resume).await
    }
}
