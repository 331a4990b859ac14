//! Draws a graph as Mermaid or DOT text.
//!
//! Vertices are identified by number. Stored names appear only in labels, escaped, so they cannot
//! break the diagram's syntax.

use std::collections::HashMap;

use super::{
    failure::Printable,
    graph::{Graph, GraphFork, GraphStep, StepKind, Wait},
};

impl Graph {
    /// A Mermaid flowchart. Dotted edges are compensations, and the pivot is a hexagon.
    /// A branch's steps are in a frame.
    pub fn mermaid(&self) -> String {
        let Drawing { vertices, edges } = Drawing::of(self);
        let mut text = "flowchart TD\n".to_owned();
        for (id, Vertex { shape, lines, opens_frame, closes_frames }) in vertices.iter().enumerate()
        {
            if *opens_frame {
                text += &format!("    subgraph f{id} [\" \"]\n");
            }
            let (open, close) = match shape {
                Shape::Terminal => ("([", "])"),
                Shape::Step => ("[", "]"),
                Shape::Pivot => ("{{", "}}"),
                Shape::Branch => ("[[", "]]"),
                Shape::Undo => ("(", ")"),
            };
            let label: Vec<_> = lines.iter().map(|line| escape_mermaid(line)).collect();
            text += &format!("    n{id}{open}\"{}\"{close}\n", label.join("<br>"));
            text += &"    end\n".repeat(*closes_frames);
        }
        for Edge { from, to, undoes } in edges {
            text += &format!("    n{from} {} n{to}\n", if undoes { "-.->" } else { "-->" });
        }
        text
    }

    /// A Graphviz digraph. Dashed edges are compensations, and the pivot is a hexagon.
    pub fn dot(&self) -> String {
        let Drawing { vertices, edges } = Drawing::of(self);
        let mut text = format!("digraph \"{}\" {{\n", escape_dot(&self.name));
        for (id, Vertex { shape, lines, opens_frame, closes_frames }) in vertices.iter().enumerate()
        {
            if *opens_frame {
                text += &format!("    subgraph cluster_{id} {{\n");
            }
            let style = match shape {
                Shape::Terminal => "shape=ellipse",
                Shape::Step => "shape=box",
                Shape::Pivot => "shape=hexagon",
                Shape::Branch => "shape=box3d",
                Shape::Undo => "shape=box, style=dashed",
            };
            let label: Vec<_> = lines.iter().map(|line| escape_dot(line)).collect();
            text += &format!("    n{id} [label=\"{}\", {style}];\n", label.join("\\n"));
            text += &"    }\n".repeat(*closes_frames);
        }
        for Edge { from, to, undoes } in edges {
            let style = if undoes { " [style=dashed]" } else { "" };
            text += &format!("    n{from} -> n{to}{style};\n");
        }
        text + "}\n"
    }
}

/// Mermaid reads labels as HTML and Markdown, so nearly all punctuation becomes an entity.
fn escape_mermaid(text: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_alphanumeric() || matches!(c, ' ' | '-' | ',') => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    Printable(text).to_string().chars().map(escape).collect()
}

fn escape_dot(text: &str) -> String {
    Printable(text).to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

enum Shape {
    Terminal,
    Step,
    Pivot,
    Branch,
    Undo,
}

struct Vertex {
    shape: Shape,
    lines: Vec<String>,
    /// Whether it is the first vertex of a branch's frame.
    opens_frame: bool,
    /// Of how many frames it is the last.
    closes_frames: usize,
}

struct Edge {
    from: usize,
    to: usize,
    undoes: bool,
}

#[derive(Default)]
struct Drawing {
    vertices: Vec<Vertex>,
    edges: Vec<Edge>,
}

/// The steps of one saga, each with the index of its vertex, by stored name.
type Steps<'a> = HashMap<&'a str, (usize, &'a GraphStep)>;

impl Drawing {
    fn of(graph: &Graph) -> Self {
        let mut drawing = Self::default();
        let start = drawing.add(Shape::Terminal, [format!("{} v{}", graph.name, graph.version)]);
        let steps = drawing.add_steps(graph);
        let end = drawing.add(Shape::Terminal, ["end".to_owned()]);
        drawing.add_edges(graph, &steps, start, end);
        drawing
    }

    fn add<const LINES: usize>(&mut self, shape: Shape, lines: [String; LINES]) -> usize {
        let lines = lines.into();
        self.vertices.push(Vertex { shape, lines, opens_frame: false, closes_frames: 0 });
        self.vertices.len() - 1
    }

    fn add_steps<'a>(&mut self, graph: &'a Graph) -> Steps<'a> {
        let add = |step: &'a GraphStep| {
            let shape = match step.kind {
                StepKind::Pivot => Shape::Pivot,
                kind if kind.is_chained() => Shape::Undo,
                _ => Shape::Step,
            };
            let kind = step.kind.as_str().replace('_', " ");
            let role = if step.resumes { format!("{kind}, takes callbacks") } else { kind };
            (step.name.as_str(), (self.add(shape, [step.name.clone(), role]), step))
        };
        graph.steps.iter().map(add).collect()
    }

    /// Joins one saga's steps, from the vertex `start` to the vertex `end`.
    fn add_edges(&mut self, graph: &Graph, steps: &Steps<'_>, start: usize, end: usize) {
        self.connect(start, steps, &graph.start, false);
        for step in &graph.steps {
            let (from, _) = steps[step.name.as_str()];
            step.next.iter().for_each(|to| self.connect(from, steps, to, step.kind.is_chained()));
            if step.ends && !step.kind.is_chained() {
                self.edges.push(Edge { from, to: end, undoes: false });
            }
            if let Some(fork) = &step.fork {
                let join = steps.get(fork.join.as_str()).map_or(end, |(join, _)| *join);
                fork.sagas.iter().for_each(|saga| self.add_branch(graph, fork, saga, from, join));
            }
            if step.kind == StepKind::Command {
                self.add_compensation(from, steps, step);
            }
        }
    }

    /// Adds an edge to the step of this name. If a damaged graph lacks that step, it adds none.
    fn connect(&mut self, from: usize, steps: &Steps<'_>, step: &str, undoes: bool) {
        self.edges.extend(steps.get(step).map(|&(to, _)| Edge { from, to, undoes }));
    }

    fn add_branch(
        &mut self,
        parent: &Graph,
        fork: &GraphFork,
        saga: &str,
        from: usize,
        join: usize,
    ) {
        let role = if fork.each { "a branch for each" } else { "branch" };
        let fate = match fork.wait {
            Wait::All => "",
            Wait::Settled => ", may fail alone",
            Wait::First => ", the first wins",
        };
        let head = self.add(Shape::Branch, [saga.to_owned(), format!("{role}{fate}")]);
        self.edges.push(Edge { from, to: head, undoes: false });
        let Some(branch) = parent.branch(saga) else {
            return self.edges.push(Edge { from: head, to: join, undoes: false });
        };
        let steps = self.add_steps(branch);
        self.add_edges(branch, &steps, head, join);
        let last = self.vertices.len() - 1;
        self.vertices[head].opens_frame = true;
        self.vertices[last].closes_frames += 1;
    }

    fn add_compensation(&mut self, from: usize, steps: &Steps<'_>, command: &GraphStep) {
        let revert = self.add(Shape::Undo, [format!("revert {}", command.name)]);
        let predecessors = match &command.revert_before {
            Some(first) => {
                self.connect(from, steps, first, true);
                chain_ends(steps, first)
            }
            None => vec![from],
        };
        let edge = |from| Edge { from, to: revert, undoes: true };
        self.edges.extend(predecessors.into_iter().map(edge));
        if let Some(first) = &command.revert_after {
            self.connect(revert, steps, first, true);
        }
    }
}

/// The steps at which the chain that starts at `first` may end.
fn chain_ends(steps: &Steps<'_>, first: &str) -> Vec<usize> {
    let mut unseen = steps.clone();
    let mut pending = vec![first];
    let mut ends = Vec::new();
    while let Some(name) = pending.pop() {
        let Some((id, step)) = unseen.remove(name) else { continue };
        pending.extend(step.next.iter().map(String::as_str));
        if step.ends {
            ends.push(id);
        }
    }
    ends
}
