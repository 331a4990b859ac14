//! Lists the boxes and arrows of a saga's graph, with the steps of its branches.

use saga_core::Graph;

use super::graph_layout::{BoxRole, Edge, GraphBox};

/// The saga that a box belongs to.
#[derive(Clone, Copy)]
struct Scope<'a> {
    graph: &'a Graph,
    /// For a branch, the index of its head.
    head: Option<usize>,
}

#[derive(Default)]
struct Listing<'a> {
    boxes: Vec<GraphBox>,
    scopes: Vec<Scope<'a>>,
    edges: Vec<Edge>,
}

/// They are not yet placed. They are listed breadth first from the start step, so that only the edges
/// that close a loop point up.
pub(super) fn boxes_and_edges(graph: &Graph) -> (Vec<GraphBox>, Vec<Edge>) {
    let mut listing = Listing::default();
    listing.step(Scope { graph, head: None }, &graph.start);
    let mut from = 0;
    while from < listing.boxes.len() {
        listing.add_edges(from);
        from += 1;
    }
    (listing.boxes, listing.edges)
}

impl<'a> Listing<'a> {
    /// The index of this box, which is added if it is new.
    fn place(&mut self, scope: Scope<'a>, name: &str, role: BoxRole) -> usize {
        let same = |it: &GraphBox| it.name == name && it.branch == scope.head && it.role == role;
        self.boxes.iter().position(same).unwrap_or_else(|| {
            self.boxes.push(GraphBox::new(name, role, scope.head));
            self.scopes.push(scope);
            self.boxes.len() - 1
        })
    }

    fn step(&mut self, scope: Scope<'a>, name: &str) -> usize {
        self.place(scope, name, BoxRole::Step(scope.graph.step(name).cloned().map(Box::new)))
    }

    /// The step that follows the branches under `head`. It is `None` at the end of the root.
    fn join(&mut self, head: usize) -> Option<usize> {
        let scope = self.scopes[head];
        let fork = scope.graph.step(self.boxes[head].forked_by()?)?.fork.as_ref()?;
        match fork.join_step() {
            Some(join) => Some(self.step(scope, join)),
            None => self.join(scope.head?),
        }
    }

    fn add_edges(&mut self, from: usize) {
        let (scope, name) = (self.scopes[from], &self.boxes[from].name);
        let mut targets = Vec::new();
        if self.boxes[from].forked_by().is_some() {
            let first = match scope.graph.branch(name) {
                Some(graph) => Some(self.step(Scope { graph, head: Some(from) }, &graph.start)),
                None => self.join(from),
            };
            targets.extend(first.map(|to| (to, false)));
        } else if let Some(step) = scope.graph.step(name) {
            let is_chained = step.kind.is_chained();
            for chain in step.revert_before.iter().chain(&step.revert_after) {
                targets.push((self.step(scope, chain), true));
            }
            targets.extend(step.next.iter().map(|next| (self.step(scope, next), is_chained)));
            for (fork, child) in
                step.fork.iter().flat_map(|it| it.sagas.iter().map(move |child| (it, child)))
            {
                let role = BoxRole::Branches { forked_by: step.name.clone(), wait: fork.wait };
                targets.push((self.place(scope, child, role), false));
            }
            let head = scope.head.filter(|_| step.ends && !is_chained);
            targets.extend(head.and_then(|head| self.join(head)).map(|to| (to, false)));
        }
        let edge = |(to, undoes)| Edge { from, to, undoes, path: String::new() };
        self.edges.extend(targets.into_iter().map(edge));
    }
}
