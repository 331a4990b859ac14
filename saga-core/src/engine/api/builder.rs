//! Configuring an engine, and starting it.

use std::{any::TypeId, collections::HashMap, fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{engine::Engine, graphs, unclaimed};
use crate::{
    definition::{
        listener::{self, Listener},
        saga::{Blueprint, Saga},
    },
    engine::{
        background::{
            branch_messages, declined, dispatcher, heartbeat, locks, lost_graphs, queue_survey,
            queues, report, retention, running_age, spare_slots, stranded,
        },
        catalog::{Catalog, RegisteredListener},
        error::Error,
        node::Node,
        settings::{Limits, Settings},
    },
    model::retry::RetryPolicy,
    store::{CONTRACT_REVISION, Store},
};

/// Configures an [`Engine`]. The defaults suit production.
#[must_use]
pub struct EngineBuilder {
    store: Arc<dyn Store>,
    settings: Settings,
    pub(crate) blueprints: Vec<Blueprint>,
    listeners: Vec<RegisteredListener>,
    start_on: HashMap<&'static str, u32>,
    client_only: bool,
}

impl Engine {
    /// Begins to configure an engine on `store`.
    pub fn builder(store: impl Store) -> EngineBuilder {
        EngineBuilder {
            store: Arc::new(store),
            settings: Settings::default(),
            blueprints: Vec::new(),
            listeners: Vec::new(),
            start_on: HashMap::new(),
            client_only: false,
        }
    }
}

impl EngineBuilder {
    /// Registers a saga with its executors and child sagas. Versions may stand side by side.
    pub fn saga(mut self, saga: impl Saga) -> Self {
        self.blueprints.push(Blueprint::of(saga));
        self
    }

    /// Registers a saga without executors. This engine starts it, and other nodes run it.
    pub fn declare<S: Saga>(mut self) -> Self {
        self.blueprints.push(Blueprint::declared::<S>());
        self
    }

    /// Starts, resumes and reads sagas, but runs none and takes no lease.
    pub fn client_only(mut self) -> Self {
        self.client_only = true;
        self
    }

    /// Gives saga `S` its listener, which also hears other versions with the same state type.
    pub fn listener<S: Saga>(mut self, listener: impl Listener<S::State>) -> Self {
        let state = TypeId::of::<S::State>();
        let listener = listener::erase(listener);
        self.listeners.push(RegisteredListener {
            saga: S::NAME,
            version: S::VERSION,
            state,
            listener,
        });
        self
    }

    #[cfg(feature = "testing")]
    pub(crate) fn listeners(
        &mut self,
    ) -> impl Iterator<Item = &mut Arc<dyn listener::AnyListener>> {
        self.listeners.iter_mut().map(|one| &mut one.listener)
    }

    /// Starts new sagas of this name on `S`'s version, not on the highest.
    pub fn start_on<S: Saga>(mut self) -> Self {
        self.start_on.insert(S::NAME, S::VERSION);
        self
    }

    /// The retry policy of steps whose executor and saga set none.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.settings.policy.retry = Some(policy);
        self
    }

    /// The time-out of attempts whose executor and saga set none, and of listeners. 30 s by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.policy.timeout = Some(timeout);
        self
    }

    /// How a failing listener is retried before it is parked.
    pub fn listener_retry(mut self, policy: RetryPolicy) -> Self {
        self.settings.listener_retry = policy;
        self
    }

    /// How many sagas this node runs at once. 2,048 by default. Waiting sagas do not count.
    ///
    /// At the limit, [`Engine::start`] waits up to a second, then stores the saga for later. Where the
    /// node runs several saga names, a quarter of the limit is divided between them, so that no
    /// backlog takes it all.
    pub fn concurrency(mut self, sagas: u32) -> Self {
        self.settings.concurrency = sagas;
        self
    }

    /// How many attempts this node runs at once against one `service`. By default, half of
    /// [`concurrency`](Self::concurrency).
    ///
    /// A saga that waits for its turn at a service does so in the store. It takes no slot, spends no
    /// attempt and writes nothing meanwhile. Compensations go first.
    pub fn service_limit(mut self, service: impl Into<String>, attempts: u32) -> Self {
        self.settings.services.entry(service.into()).or_default().limit = Some(attempts);
        self
    }

    /// How many attempts a second all nodes together make against one `service`. Give every node the
    /// same rate.
    ///
    /// Attempts are evenly spaced. Any one second may have 3% more, rounded up.
    pub fn service_rate(mut self, service: impl Into<String>, per_second: u32) -> Self {
        self.settings.services.entry(service.into()).or_default().rate = Some(per_second);
        self
    }

    /// Once a `service` has failed for ten sagas in a row, this node sends it only probes, up to 30 s
    /// apart. The other sagas wait, and return gradually after a probe has got through.
    ///
    /// A probe is a saga's real attempt. If it fails, it takes nothing from that saga's retry policy.
    pub fn service_breaker(mut self, service: impl Into<String>) -> Self {
        self.settings.services.entry(service.into()).or_default().has_breaker = true;
        self
    }

    /// How many bytes of large states this node holds in running sagas. 256 MiB by default.
    ///
    /// A state counts by its JSON, if that is over 16 KiB. At the limit, a saga waits in the store.
    /// Large inputs that are on their way to the store may take a quarter as much again.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.settings.memory_limit = bytes;
        self
    }

    /// The sizes past which input is refused.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// How long a silent node keeps its sagas. 4 s by default, renewed every quarter of that.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How often the node looks for work that others stored. 300 ms by default.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.settings.poll = interval;
        self
    }

    /// How long a call such as `start` waits for the store before it fails. 10 s by default.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.settings.store_timeout = timeout;
        self
    }

    /// Purges sagas this long after they ended. Off by default. A purged business key is free again.
    ///
    /// It purges only the names that were given to [`saga`](Self::saga), in any version.
    pub fn retention(mut self, keep: Duration) -> Self {
        self.settings.retention = Some(keep);
        self
    }

    /// Checks the sagas against the stored graphs, takes a lease, and begins to recover and run.
    ///
    /// Install a `metrics` recorder first: the engine binds its metrics here.
    pub async fn build(self) -> Result<Engine, Error> {
        let (node, lanes) = self.into_node()?;
        graphs::register(&node).await?;
        node.call_store(node.clock.sync(&*node.store)).await?;
        let runs_sagas = !node.catalog.runnable.is_empty();
        if runs_sagas {
            node.call_store(heartbeat::take_first_lease(&node)).await?;
        }
        node.tasks.spawn_background(heartbeat::run(node.clone(), runs_sagas));
        // If this fails, or its caller stops waiting, the heartbeat must not go on.
        let unless_built = HaltOnDrop(Some(&node));
        report::introduce(&node).await?;
        if runs_sagas {
            node.refresh_services().await?;
        }
        unless_built.disarm();
        if runs_sagas {
            node.tasks.spawn_background(unclaimed::run(node.clone()));
            node.tasks.spawn_background(declined::run(node.clone()));
            node.tasks.spawn_background(dispatcher::run_due(node.clone()));
            node.tasks.spawn_background(dispatcher::run_orphaned(node.clone()));
            node.tasks.spawn_background(dispatcher::run_owned(node.clone()));
            node.gates()
                .for_each(|gate| node.tasks.spawn_background(queues::run(node.clone(), gate)));
            node.tasks.spawn_background(queue_survey::run(node.clone()));
            node.tasks.spawn_background(locks::run(node.clone()));
            node.tasks.spawn_background(spare_slots::run(node.clone()));
            node.tasks.spawn_background(stranded::run(node.clone()));
            node.tasks.spawn_background(running_age::run(node.clone()));
        }
        lanes.into_iter().for_each(|lane| node.tasks.spawn_background(lane));
        node.tasks.spawn_background(branch_messages::run(node.clone(), runs_sagas));
        node.tasks.spawn_background(report::run(node.clone()));
        node.tasks.spawn_background(lost_graphs::run(node.clone()));
        if let Some(keep) = node.settings.retention {
            node.tasks.spawn_background(retention::run(node.clone(), keep));
        }
        Ok(Engine { node })
    }

    /// Checks the settings. It also returns the loops of the node's batchers, and starts nothing.
    pub(crate) fn into_node(mut self) -> Result<(Arc<Node>, Vec<BoxFuture<'static, ()>>), Error> {
        self.settings.check()?;
        let revision = self.store.contract_revision();
        if revision < CONTRACT_REVISION {
            return Err(Error::Misconfigured(format!(
                "the store keeps revision {revision} of the contract, and this release needs \
                 {CONTRACT_REVISION}: upgrade the store"
            )));
        }
        let slot = unclaimed::NodeSlot::default();
        if self.blueprints.iter().any(|blueprint| blueprint.runs) {
            self.blueprints.push(unclaimed::blueprint(slot.clone()));
        } else {
            self.blueprints.push(unclaimed::declared());
        }
        if self.client_only {
            self.blueprints.iter_mut().for_each(Blueprint::disable_running);
        }
        let catalog =
            Catalog::new(self.blueprints, &self.listeners, self.start_on, &self.settings)?;
        if self.settings.retention.is_some() && catalog.own_names().is_empty() {
            let problem = "`retention` purges only the sagas that are given to `saga`, and none is";
            return Err(Error::Misconfigured(problem.to_owned()));
        }
        let (node, lanes) = Node::new(self.store, self.settings, catalog);
        slot.get_or_init(|| Arc::downgrade(&node));
        Ok((node, lanes))
    }
}

struct HaltOnDrop<'a>(Option<&'a Node>);

impl HaltOnDrop<'_> {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for HaltOnDrop<'_> {
    fn drop(&mut self) {
        self.0.inspect(|node| node.tasks.halt());
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder").finish_non_exhaustive()
    }
}
