//! The sagas that the application has registered with this engine.

mod assembly;
mod definition;
mod readable;

use std::{
    any::TypeId,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

pub(crate) use self::{
    assembly::RegisteredListener,
    definition::{Definition, ReadyStep},
};
use super::{admission::Service, error::Error, settings::Settings};
use crate::{
    definition::saga::{Blueprint, Saga},
    machine::{Graphs, instance::Instance},
    model::{Name, ids::GraphId},
};

/// The name of the engine's own saga, which keeps a callback for an unknown correlation id.
pub(crate) const UNCLAIMED: &str = "unclaimed-callback";

pub(crate) struct Catalog {
    definitions: Vec<Definition>,
    start_on: HashMap<&'static str, u32>,
    pub runnable: Vec<GraphId>,
    /// Those that its executors name.
    pub services: Vec<Arc<Service>>,
    /// The graphs of the definitions, which are all that starting or running a saga needs.
    pub graphs: Graphs,
}

impl Catalog {
    pub fn new(
        blueprints: Vec<Blueprint>,
        listeners: &[RegisteredListener],
        start_on: HashMap<&'static str, u32>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let (definitions, services) =
            assembly::assemble(blueprints, listeners, &start_on, settings)?;
        Ok(Self {
            runnable: definitions.iter().filter(|known| known.runs).map(|known| known.id).collect(),
            graphs: definitions.iter().map(|known| (known.id, known.graph.clone())).collect(),
            definitions,
            services,
            start_on,
        })
    }

    /// The graphs that the application has registered.
    pub fn registered(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().filter(|known| known.graph.name != UNCLAIMED)
    }

    pub fn definitions(&self) -> &[Definition] {
        &self.definitions
    }

    pub fn definition(&self, graph: GraphId) -> Option<&Definition> {
        self.definitions.iter().find(|known| known.id == graph)
    }

    /// The names of the sagas that this application has the executors of.
    pub fn own_names(&self) -> Vec<Name> {
        let own = self.definitions.iter().filter(|known| known.is_own());
        BTreeSet::from_iter(own.map(|known| Name::from(&known.graph.name))).into_iter().collect()
    }

    /// The names of the application's sagas that this node runs.
    pub fn running_names(&self) -> Vec<Name> {
        let running = self.registered().filter(|known| known.runs);
        BTreeSet::from_iter(running.map(|known| Name::from(&known.graph.name)))
            .into_iter()
            .collect()
    }

    pub fn service(&self, name: &str) -> Option<&Arc<Service>> {
        self.services.iter().find(|service| service.name == *name)
    }

    /// The service of the step that the saga is at.
    pub fn service_at(&self, saga: &Instance) -> Option<&Arc<Service>> {
        if self.services.is_empty() {
            return None;
        }
        self.definition(saga.graph_id)?.step(&saga.visit()?.step)?.service.as_ref()
    }

    fn versions(&self, name: &str) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().filter(move |known| known.graph.name == name)
    }

    pub fn exactly<S: Saga>(&self) -> Result<&Definition, Error> {
        let state = TypeId::of::<S::State>();
        let found =
            self.versions(S::NAME).find(|v| v.graph.version == S::VERSION && v.state.id == state);
        found.ok_or(Error::NotRegistered { saga: S::NAME, version: S::VERSION })
    }

    /// The version that a new saga of `S`'s name starts on.
    pub fn current<S: Saga>(&self) -> Result<&Definition, Error> {
        let chosen = self.start_on.get(S::NAME);
        let eligible =
            self.versions(S::NAME).filter(|v| chosen.is_none_or(|c| *c == v.graph.version));
        match eligible.max_by_key(|known| known.graph.version) {
            Some(current) if current.state.id == TypeId::of::<S::State>() => {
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
