//! Draws a graph as Mermaid or DOT text.
//!
//! Vertices are identified by number. Stored names appear only in labels, escaped, so they cannot
//! break the diagram's syntax.

use std::collections::HashMap;

use super::{
    failure::Printable,
    graph::{Graph, GraphStep, StepKind},
};

impl Graph {
    /// A Mermaid flowchart. Dotted edges are compensations, and the pivot is a hexagon.
    pub fn mermaid(&self) -> String {
        let Drawing { vertices, edges, .. } = Drawing::of(self);
        let mut text = "flowchart TD\n".to_owned();
        for (id, Vertex { shape, lines }) in vertices.iter().enumerate() {
            let (open, close) = match shape {
                Shape::Terminal => ("([", "])"),
                Shape::Step => ("[", "]"),
                Shape::Pivot => ("{{", "}}"),
                Shape::Branch => ("[[", "]]"),
                Shape::Undo => ("(", ")"),
            };
            let label: Vec<_> = lines.iter().map(|line| escape_mermaid(line)).collect();
            text += &format!("    n{id}{open}\"{}\"{close}\n", label.join("<br>"));
        }
        for Edge { from, to, undoes } in edges {
            text += &format!("    n{from} {} n{to}\n", if undoes { "-.->" } else { "-->" });
        }
        text
    }

    /// A Graphviz digraph. Dashed edges are compensations, and the pivot is a hexagon.
    pub fn dot(&self) -> String {
        let Drawing { vertices, edges, .. } = Drawing::of(self);
        let mut text = format!("digraph \"{}\" {{\n", escape_dot(&self.name));
        for (id, Vertex { shape, lines }) in vertices.iter().enumerate() {
            let style = match shape {
                Shape::Terminal => "shape=ellipse",
                Shape::Step => "shape=box",
                Shape::Pivot => "shape=hexagon",
                Shape::Branch => "shape=box3d",
                Shape::Undo => "shape=box, style=dashed",
            };
            let label: Vec<_> = lines.iter().map(|line| escape_dot(line)).collect();
            text += &format!("    n{id} [label=\"{}\", {style}];\n", label.join("\\n"));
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
}

struct Edge {
    from: usize,
    to: usize,
    undoes: bool,
}

#[derive(Default)]
struct Drawing<'a> {
    vertices: Vec<Vertex>,
    edges: Vec<Edge>,
    /// Each step and the index of its vertex, by stored name.
    steps: HashMap<&'a str, (usize, &'a GraphStep)>,
}

impl<'a> Drawing<'a> {
    fn of(graph: &'a Graph) -> Self {
        let mut drawing = Self::default();
        let start = drawing.add(Shape::Terminal, [format!("{} v{}", graph.name, graph.version)]);
        for step in &graph.steps {
            let shape = match step.kind {
                StepKind::Pivot => Shape::Pivot,
                kind if kind.is_chained() => Shape::Undo,
                _ => Shape::Step,
            };
            let kind = step.kind.as_str().replace('_', " ");
            let role = if step.resumes { format!("{kind}, takes callbacks") } else { kind };
            let id = drawing.add(shape, [step.name.clone(), role]);
            drawing.steps.insert(&step.name, (id, step));
        }
        let end = drawing.add(Shape::Terminal, ["end".to_owned()]);
        drawing.connect(start, &graph.start, false);
        for (id, step) in (start + 1..).zip(&graph.steps) {
            drawing.add_forward_edges(id, step, end);
            if step.kind == StepKind::Command {
                drawing.add_compensation(id, step);
            }
        }
        drawing
    }

    fn add<const LINES: usize>(&mut self, shape: Shape, lines: [String; LINES]) -> usize {
        self.vertices.push(Vertex { shape, lines: lines.into() });
        self.vertices.len() - 1
    }

    /// Adds an edge to the step of this name. If a damaged graph lacks that step, it adds none.
    fn connect(&mut self, from: usize, step: &str, undoes: bool) {
        if let Some(&(to, _)) = self.steps.get(step) {
            self.edges.push(Edge { from, to, undoes });
        }
    }

    fn add_forward_edges(&mut self, from: usize, step: &GraphStep, end: usize) {
        step.next.iter().for_each(|next| self.connect(from, next, step.kind.is_chained()));
        if step.ends && !step.kind.is_chained() {
            self.edges.push(Edge { from, to: end, undoes: false });
        }
        let Some(fork) = &step.fork else { return };
        for saga in &fork.sagas {
            let role = if fork.each { "a branch for each" } else { "branch" };
            let to = self.add(Shape::Branch, [saga.clone(), role.to_owned()]);
            self.edges.push(Edge { from, to, undoes: false });
            self.connect(to, &fork.join, false);
        }
    }

    fn add_compensation(&mut self, from: usize, command: &GraphStep) {
        let revert = self.add(Shape::Undo, [format!("revert {}", command.name)]);
        let predecessors = match &command.revert_before {
            Some(first) => {
                self.connect(from, first, true);
                self.chain_ends(first)
            }
            None => vec![from],
        };
        self.edges.extend(predecessors.into_iter().map(|from| Edge {
            from,
            to: revert,
            undoes: true,
        }));
        if let Some(first) = &command.revert_after {
            self.connect(revert, first, true);
        }
    }

    /// The steps at which the chain that starts at `first` may end.
    fn chain_ends(&self, first: &str) -> Vec<usize> {
        let mut unseen = self.steps.clone();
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
}
