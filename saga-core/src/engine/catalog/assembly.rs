//! Turns what the builder was given into definitions, and refuses contradictions.

use std::{
    any::TypeId,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::definition::{Definition, ReadyStep};
use crate::{
    definition::{
        binding::BoundStep,
        listener::AnyListener,
        saga::{Blueprint, SagaOptions},
    },
    engine::{
        admission::Service,
        error::Error,
        settings::Settings,
        telemetry::metrics::{SagaMeters, StepMeters},
    },
    model::{graph::Graph, ids::GraphId},
};

pub(crate) struct RegisteredListener {
    pub saga: &'static str,
    pub version: u32,
    pub state: TypeId,
    pub listener: Arc<dyn AnyListener>,
}

pub(super) fn assemble(
    blueprints: Vec<Blueprint>,
    listeners: &[RegisteredListener],
    start_on: &HashMap<&'static str, u32>,
    settings: &Settings,
) -> Result<(Vec<Definition>, Vec<Arc<Service>>), Error> {
    let mut assembly =
        Assembly { definitions: Vec::new(), services: BTreeMap::new(), listeners, settings };
    for (index, blueprint) in blueprints.iter().enumerate() {
        let Graph { name, version, .. } = &blueprint.graph;
        let same = |other: &Blueprint| (&other.graph.name, &other.graph.version) == (name, version);
        if blueprints[..index].iter().any(same) {
            return misconfigured(name, *version, "is registered twice");
        }
    }
    for blueprint in blueprints {
        assembly.add(blueprint)?;
    }
    assembly.check_references(start_on)?;
    share_signals(&mut assembly.definitions);
    Ok((assembly.definitions, assembly.services.into_values().collect()))
}

/// A signal that one version declares also reaches the sagas of others with the same state type.
fn share_signals(definitions: &mut [Definition]) {
    let declared =
        definitions.iter().map(|it| (it.graph.name.clone(), it.state.id, it.signals.clone()));
    for (name, state, signals) in Vec::from_iter(declared) {
        let versions =
            definitions.iter_mut().filter(|it| (&it.graph.name, it.state.id) == (&name, state));
        versions.for_each(|version| version.signals.extend(&signals));
    }
}

fn misconfigured<T>(saga: &str, version: u32, problem: &str) -> Result<T, Error> {
    Err(Error::Misconfigured(format!("the saga `{saga}` version {version} {problem}")))
}

struct Assembly<'a> {
    definitions: Vec<Definition>,
    services: BTreeMap<&'static str, Arc<Service>>,
    listeners: &'a [RegisteredListener],
    settings: &'a Settings,
}

impl Assembly<'_> {
    fn add(&mut self, blueprint: Blueprint) -> Result<GraphId, Error> {
        let Blueprint { graph, state, options, signals, runs, steps, children } = blueprint;
        let id = graph.id();
        let named = |child: Blueprint| Ok((child.graph.name.clone(), self.add(child)?));
        let children = children.into_iter().map(named).collect::<Result<_, Error>>()?;
        let same_version = |known: &Definition| {
            (&known.graph.name, known.graph.version) == (&graph.name, graph.version)
        };
        // Two parents, or two versions of one, may hold the same child.
        if let Some(index) = self.definitions.iter().position(same_version) {
            let known = &self.definitions[index];
            if (known.id, known.state.id) != (id, state.id) {
                return misconfigured(&graph.name, graph.version, "names two different sagas");
            } else if known.runs || !runs {
                return Ok(id);
            }
            self.definitions.remove(index);
        }
        let steps = steps.into_iter().map(|step| self.ready(step, &graph, &options)).collect();
        let fits = |one: &&RegisteredListener| one.saga == graph.name && one.state == state.id;
        let listener =
            self.listeners.iter().filter(fits).max_by_key(|one| one.version == graph.version);
        if listener.is_none() && runs && self.listeners.iter().any(|one| one.saga == graph.name) {
            let problem =
                "has another state type than the version with the listener: give it one too";
            return misconfigured(&graph.name, graph.version, problem);
        }
        let listener = listener.map(|one| one.listener.clone());
        let meters = SagaMeters::new(&graph);
        let graph = Arc::new(graph);
        let definition = Definition {
            id,
            graph,
            state,
            options,
            signals,
            runs,
            steps,
            children,
            listener,
            meters,
        };
        self.definitions.push(definition);
        Ok(id)
    }

    fn ready(&mut self, bound: BoundStep, graph: &Graph, options: &SagaOptions) -> ReadyStep {
        let settings = self.settings;
        let policy = bound.policy.or(options.policy);
        let service = bound.service.map(|name| {
            let own = settings.services.get(name).copied().unwrap_or_default();
            let new = || Service::new(name, own, settings.concurrency.div_ceil(2));
            self.services.entry(name).or_insert_with(|| Arc::new(new())).clone()
        });
        ReadyStep {
            retry: policy.or(settings.policy).retry.unwrap_or_default(),
            timeout: settings.timeout_under(policy),
            service,
            meters: StepMeters::new(graph, bound.placement.name),
            bound,
        }
    }

    fn check_references(&self, start_on: &HashMap<&'static str, u32>) -> Result<(), Error> {
        let listened_to = self.listeners.iter().map(|one| (one.saga, one.version));
        for (index, (saga, version)) in listened_to.clone().enumerate() {
            if listened_to.clone().take(index).any(|earlier| earlier == (saga, version)) {
                return misconfigured(saga, version, "has two listeners");
            }
        }
        for (saga, version) in
            listened_to.chain(start_on.iter().map(|(saga, version)| (*saga, *version)))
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
        match self.settings.services.keys().find(|name| !self.services.contains_key(name.as_str()))
        {
            Some(name) => Err(Error::Misconfigured(format!(
                "a `service_limit`, `service_rate` or `service_breaker` names `{name}`, which no \
                executor has as its `service`; there are: [{}]",
                Vec::from_iter(self.services.keys().copied()).join(", ")
            ))),
            None => Ok(()),
        }
    }
}
