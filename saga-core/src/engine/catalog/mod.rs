//! The sagas that the application has registered with this engine.

mod assembly;
mod definition;

use std::{any::TypeId, collections::HashMap};

pub(crate) use self::{
    assembly::RegisteredListener,
    definition::{Definition, ReadyStep},
};
use super::{error::Error, settings::Settings};
use crate::{
    definition::saga::{Blueprint, Saga},
    machine::Graphs,
    model::ids::GraphId,
};

pub(crate) struct Catalog {
    definitions: Vec<Definition>,
    start_on: HashMap<&'static str, u32>,
    pub runnable: Vec<GraphId>,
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
        let definitions = assembly::assemble(blueprints, listeners, &start_on, settings)?;
        Ok(Self {
            runnable: definitions.iter().filter(|known| known.runs).map(|known| known.id).collect(),
            graphs: definitions.iter().map(|known| (known.id, known.graph.clone())).collect(),
            definitions,
            start_on,
        })
    }

    pub fn definitions(&self) -> &[Definition] {
        &self.definitions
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
