//! The sagas that this engine knows, and the graphs that the store holds.

use std::{any::TypeId, collections::HashMap, sync::Arc, time::Duration};

use parking_lot::RwLock;

use super::{
    error::Error,
    metrics::{SagaMeters, StepMeters},
    node::Node,
    service::Service,
    settings::{DEFAULT_TIMEOUT, FOREVER, Settings},
};
use crate::{
    definition::{
        binding::BoundStep,
        listener::AnyListener,
        saga::{Blueprint, Saga, SagaOptions},
    },
    machine::Graphs,
    model::{graph::Graph, ids::GraphId, retry::RetryPolicy},
    store::{Census, StoreError},
};

/// One version of one saga, ready to run.
pub(super) struct Definition {
    pub id: GraphId,
    pub graph: Arc<Graph>,
    pub state: TypeId,
    pub options: SagaOptions,
    pub runs: bool,
    steps: Vec<ReadyStep>,
    pub children: HashMap<String, GraphId>,
    pub listener: Option<Arc<dyn AnyListener>>,
    pub meters: SagaMeters,
}

pub(super) struct ReadyStep {
    pub bound: BoundStep,
    pub retry: RetryPolicy,
    pub timeout: Duration,
    pub service: Option<Arc<Service>>,
    pub meters: StepMeters,
}

impl Definition {
    pub fn step(&self, name: &str) -> Option<&ReadyStep> {
        self.steps.iter().find(|step| step.bound.name == name)
    }
}

pub(super) struct Registration {
    pub saga: &'static str,
    pub version: u32,
    pub state: TypeId,
    pub listener: Arc<dyn AnyListener>,
}

pub(super) struct Catalog {
    definitions: Vec<Definition>,
    start_on: HashMap<&'static str, u32>,
    pub runnable: Vec<GraphId>,
    /// The graphs of the definitions, which are all that starting or running a saga needs.
    pub own_graphs: Graphs,
    graphs: RwLock<Arc<Graphs>>,
}

fn misconfigured<T>(saga: &str, version: u32, problem: &str) -> Result<T, Error> {
    Err(Error::Misconfigured(format!("the saga `{saga}` version {version} {problem}")))
}

impl Catalog {
    pub fn new(
        blueprints: Vec<Blueprint>,
        listeners: &[Registration],
        start_on: &HashMap<&'static str, u32>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let mut assembly =
            Assembly { definitions: Vec::new(), services: HashMap::new(), listeners, settings };
        for (index, blueprint) in blueprints.iter().enumerate() {
            let Graph { name, version, .. } = &blueprint.graph;
            let same =
                |other: &Blueprint| (&other.graph.name, &other.graph.version) == (name, version);
            if blueprints[..index].iter().any(same) {
                return misconfigured(name, *version, "is registered twice");
            }
        }
        for blueprint in blueprints {
            assembly.add(blueprint)?;
        }
        assembly.check_references(start_on)?;
        let definitions = assembly.definitions;
        let own_graphs: Graphs =
            definitions.iter().map(|known| (known.id, known.graph.clone())).collect();
        Ok(Self {
            runnable: definitions.iter().filter(|known| known.runs).map(|known| known.id).collect(),
            definitions,
            start_on: start_on.clone(),
            graphs: RwLock::new(Arc::new(own_graphs.clone())),
            own_graphs,
        })
    }

    pub fn graphs(&self) -> Arc<Graphs> {
        self.graphs.read().clone()
    }

    pub fn definition(&self, graph: GraphId) -> Option<&Definition> {
        self.definitions.iter().find(|known| known.id == graph)
    }

    fn versions(&self, name: &str) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().filter(move |known| known.graph.name == name)
    }

    pub fn exactly<S: Saga>(&self) -> Result<&Definition, Error> {
        let state = TypeId::of::<S::State>();
        let found =
            self.versions(S::NAME).find(|v| v.graph.version == S::VERSION && v.state == state);
        found.ok_or(Error::NotRegistered { saga: S::NAME, version: S::VERSION })
    }

    /// The version that a new saga of `S`'s name starts on.
    pub fn current<S: Saga>(&self) -> Result<&Definition, Error> {
        let chosen = self.start_on.get(S::NAME);
        let eligible =
            self.versions(S::NAME).filter(|v| chosen.is_none_or(|c| *c == v.graph.version));
        match eligible.max_by_key(|known| known.graph.version) {
            Some(current) if current.state == TypeId::of::<S::State>() => {
                self.exactly::<S>().map(|_| current)
            }
            Some(other) => {
                self.exactly::<S>()?;
                Err(Error::NotCurrent { saga: S::NAME, current: other.graph.version })
            }
            None => self.exactly::<S>(),
        }
    }
}

struct Assembly<'a> {
    definitions: Vec<Definition>,
    services: HashMap<&'static str, Arc<Service>>,
    listeners: &'a [Registration],
    settings: &'a Settings,
}

impl Assembly<'_> {
    fn add(&mut self, blueprint: Blueprint) -> Result<GraphId, Error> {
        let Blueprint { graph, state, options, runs, steps, children } = blueprint;
        let id = graph.id();
        let named = |child: Blueprint| Ok((child.graph.name.clone(), self.add(child)?));
        let children = children.into_iter().map(named).collect::<Result<_, Error>>()?;
        let same_version = |known: &Definition| {
            (&known.graph.name, known.graph.version) == (&graph.name, graph.version)
        };
        // Two parents, or two versions of one, may hold the same child.
        if let Some(index) = self.definitions.iter().position(same_version) {
            let known = &self.definitions[index];
            if (known.id, known.state) != (id, state) {
                return misconfigured(&graph.name, graph.version, "names two different sagas");
            } else if known.runs || !runs {
                return Ok(id);
            }
            self.definitions.remove(index);
        }
        let steps = steps.into_iter().map(|step| self.ready(step, &graph, &options)).collect();
        let hears = |one: &&Registration| one.saga == graph.name && one.state == state;
        let listener =
            self.listeners.iter().filter(hears).max_by_key(|one| one.version == graph.version);
        if listener.is_none() && runs && self.listeners.iter().any(|one| one.saga == graph.name) {
            let problem =
                "has another state type than the version with the listener: give it one too";
            return misconfigured(&graph.name, graph.version, problem);
        }
        let (listener, meters) =
            (listener.map(|one| one.listener.clone()), SagaMeters::new(&graph));
        let graph = Arc::new(graph);
        let definition =
            Definition { id, graph, state, options, runs, steps, children, listener, meters };
        self.definitions.push(definition);
        Ok(id)
    }

    fn ready(&mut self, bound: BoundStep, graph: &Graph, options: &SagaOptions) -> ReadyStep {
        let settings = self.settings;
        let policy = bound.policy.or(options.policy).or(settings.policy);
        let service = bound.service.map(|name| {
            let limit = settings.service_limits.get(name).copied();
            let new = || {
                Service::new(
                    limit.unwrap_or(settings.concurrency.div_ceil(2)),
                    settings.concurrency,
                )
            };
            self.services.entry(name).or_insert_with(|| Arc::new(new())).clone()
        });
        ReadyStep {
            retry: policy.retry.unwrap_or_default(),
            timeout: policy.timeout.unwrap_or(DEFAULT_TIMEOUT).min(FOREVER),
            service,
            meters: StepMeters::new(graph, bound.name),
            bound,
        }
    }

    fn check_references(&self, start_on: &HashMap<&'static str, u32>) -> Result<(), Error> {
        let heard = self.listeners.iter().map(|one| (one.saga, one.version));
        for (index, (saga, version)) in heard.clone().enumerate() {
            if heard.clone().take(index).any(|earlier| earlier == (saga, version)) {
                return misconfigured(saga, version, "has two listeners");
            }
        }
        for (saga, version) in heard.chain(start_on.iter().map(|(saga, version)| (*saga, *version)))
        {
            if !self.definitions.iter().any(|d| d.graph.name == saga && d.graph.version == version)
            {
                return misconfigured(
                    saga,
                    version,
                    "is named in `listener` or `start_on`, but is not registered",
                );
            }
        }
        match self
            .settings
            .service_limits
            .keys()
            .find(|name| !self.services.contains_key(name.as_str()))
        {
            Some(name) => Err(Error::Misconfigured(format!(
                "`service_limit` names `{name}`, which no executor has as its `service`"
            ))),
            None => Ok(()),
        }
    }
}

impl Node {
    /// Reads the stored graphs, which other nodes may have added to.
    pub async fn refresh_graphs(&self) -> Result<Arc<Graphs>, StoreError> {
        let stored = self.store.graphs().await?;
        let mut graphs = self.catalog.graphs.write();
        Arc::make_mut(&mut graphs).extend(stored.into_iter().map(|one| (one.id(), Arc::new(one))));
        Ok(graphs.clone())
    }

    /// Stores this engine's graphs, unless one would strand the sagas on a changed version.
    pub async fn register_graphs(&self) -> Result<(), Error> {
        let stored = self.patiently(self.store.graphs()).await?;
        for Definition { id, graph, .. } in &self.catalog.definitions {
            let rival = |old: &&Graph| {
                (&old.name, old.version) == (&graph.name, graph.version) && old.id() != *id
            };
            for old in stored.iter().filter(rival) {
                let counts = self.patiently(self.store.count(Census::Live)).await?;
                let unfinished =
                    counts.iter().filter(|c| c.graph == old.id()).map(|c| c.sagas).sum();
                if unfinished > 0 {
                    let (saga, version) = (graph.name.clone(), graph.version);
                    let difference = old.difference(graph);
                    return Err(Error::GraphChanged { saga, version, unfinished, difference });
                }
            }
        }
        for new in self.catalog.definitions.iter().filter(|known| !stored.contains(&known.graph)) {
            self.patiently(self.store.put_graph(&new.graph)).await?;
        }
        Ok(())
    }
}
