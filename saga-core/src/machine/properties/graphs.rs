//! Random graphs that the compiler would accept.

use std::sync::Arc;

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use crate::{
    machine::Graphs,
    model::graph::{END, Graph, GraphFork, GraphStep, InDoubt, StepKind, Wait},
};

const MAX_DEPTH: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Or a branch past the pivot that may fail alone.
    Root,
    UndoableBranch,
    BranchPastPivot,
}

struct Generator<'a> {
    rng: &'a mut StdRng,
    graphs: Vec<Graph>,
}

/// The name of a root saga, and its graph with those of all its branches.
pub fn generate(rng: &mut StdRng) -> (String, Graphs) {
    let mut generator = Generator { rng, graphs: Vec::new() };
    let root = generator.saga(Place::Root, 0);
    (root, generator.graphs.into_iter().map(|graph| (graph.id(), Arc::new(graph))).collect())
}

impl Generator<'_> {
    fn saga(&mut self, place: Place, depth: u32) -> String {
        let kinds = self.kinds(place);
        let mut steps = self.path("step", &kinds);
        for index in 0..kinds.len() {
            let kind = kinds[index];
            let policies: &[_] = match kind {
                StepKind::Command => &[InDoubt::Revert, InDoubt::Confirm, InDoubt::Manual],
                StepKind::Pivot => &[InDoubt::Confirm, InDoubt::Manual],
                _ => &[],
            };
            steps[index].in_doubt = policies.choose(self.rng).copied();
            if kind == StepKind::Command {
                steps[index].revert_resumes = self.rng.random_bool(0.4);
                steps[index].revert_before = self.chain(StepKind::RevertBefore, index, &mut steps);
                steps[index].revert_after = self.chain(StepKind::RevertAfter, index, &mut steps);
            }
            if kind != StepKind::BestEffort && depth < MAX_DEPTH && self.rng.random_bool(0.2) {
                let join = steps[..kinds.len()].get(index + 1).map_or(END, |step| &step.name);
                steps[index].fork = Some(self.fork(kind, join.to_owned(), depth));
                if self.rng.random_bool(0.7) {
                    steps[index].next.clear();
                    steps[index].ends = false;
                }
            }
        }
        let name = format!("saga-{}", self.graphs.len());
        let start = steps[0].name.clone();
        let (custom_keys, secrets) = Default::default();
        self.graphs.push(Graph {
            indexed: Vec::new(),
            branches: Vec::new(),
            name: name.clone(),
            version: 1,
            start,
            steps,
            custom_keys,
            secrets,
        });
        name
    }

    fn kinds(&mut self, place: Place) -> Vec<StepKind> {
        let (undoable, pivots, retriables) = match place {
            Place::Root => (0..=4, 0..=1, 0..=2),
            Place::UndoableBranch => (1..=3, 0..=0, 0..=0),
            Place::BranchPastPivot => (0..=0, 0..=0, 1..=2),
        };
        let [undoable, pivots, retriables] =
            [undoable, pivots, retriables].map(|count| self.rng.random_range(count));
        let early =
            |_| if self.rng.random_bool(0.75) { StepKind::Command } else { StepKind::Query };
        let mut kinds: Vec<_> = (0..undoable).map(early).collect();
        kinds.extend([StepKind::Pivot].repeat(pivots));
        kinds.extend([StepKind::Retriable].repeat(retriables));
        if self.rng.random_bool(0.3) {
            kinds.insert(self.rng.random_range(..=kinds.len()), StepKind::BestEffort);
        }
        if kinds.is_empty() { self.kinds(place) } else { kinds }
    }

    /// Steps whose first edge leads to the next, and whose second may skip ahead or loop back.
    fn path(&mut self, prefix: &str, kinds: &[StepKind]) -> Vec<GraphStep> {
        let name = |index| format!("{prefix}-{index}");
        let step = |(index, &kind): (usize, &StepKind)| {
            let is_last = index + 1 == kinds.len();
            let mut next = if is_last { Vec::new() } else { vec![name(index + 1)] };
            let other = self.rng.random_range(0..kinds.len());
            let has_one_way = kind == StepKind::BestEffort;
            let legal =
                !has_one_way && (!kind.is_irreversible() || kinds[other] == StepKind::Retriable);
            if legal && other != index + 1 && self.rng.random_bool(0.4) {
                next.push(name(other));
            }
            GraphStep {
                name: name(index),
                executor: None,
                kind,
                next,
                ends: is_last || (!has_one_way && self.rng.random_bool(0.1)),
                in_doubt: None,
                revert_before: None,
                revert_after: None,
                fork: None,
                resumes: self.rng.random_bool(0.5),
                revert_resumes: false,
                service: None,
                lock: None,
            }
        };
        kinds.iter().enumerate().map(step).collect()
    }

    fn chain(&mut self, kind: StepKind, of: usize, steps: &mut Vec<GraphStep>) -> Option<String> {
        let length = *[0, 0, 0, 1, 2].choose(self.rng)?;
        let chain = self.path(&format!("{kind}-{of}"), &[kind].repeat(length));
        let first = chain.first()?.name.clone();
        steps.extend(chain);
        Some(first)
    }

    fn fork(&mut self, from: StepKind, join: String, depth: u32) -> GraphFork {
        let races = if from.is_irreversible() { Wait::All } else { Wait::First };
        let wait = [Wait::All, Wait::Settled, races][self.rng.random_range(0..3)];
        let place = match (from.is_irreversible(), wait) {
            (false, _) => Place::UndoableBranch,
            (true, Wait::All) => Place::BranchPastPivot,
            (true, _) => Place::Root,
        };
        let each = self.rng.random();
        let sagas = (0..if each { 1 } else { 2 }).map(|_| self.saga(place, depth + 1)).collect();
        GraphFork { sagas, each, join, wait }
    }
}
