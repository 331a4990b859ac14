//! Where the boxes and arrows of a graph go. `layout-rs` places them, once for each graph.

use std::{collections::HashMap, sync::Arc};

use layout::{
    core::{
        base::Orientation,
        format::{ClipHandle, RenderBackend},
        geometry::{Point, Position},
        style::StyleAttr,
    },
    std_shapes::shapes::{Arrow, Element, ShapeKind},
    topo::layout::VisualGraph,
};
use parking_lot::Mutex;
use saga_core::{Graph, GraphId};

const HEIGHT: f64 = 50.0;
const MIN_WIDTH: f64 = 156.0;
/// Of the monospaced font that names are set in.
const LETTER_WIDTH: f64 = 7.8;
const GAP: Point = Point { x: 28.0, y: 30.0 };
const MARGIN: f64 = 4.0;

/// A step, or the branches of one child saga.
pub(super) struct Node {
    pub name: String,
    /// For branches, the step that forks them.
    pub forked_by: Option<String>,
    pub corner: Point,
    pub size: Point,
}

pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    /// Whether it leads into a chain that runs when the saga goes back.
    pub undoes: bool,
    /// As SVG path data, from `from` to `to`.
    pub path: String,
}

pub(super) struct Layout {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub corner: Point,
    pub size: Point,
}

#[derive(Default)]
pub(crate) struct Layouts(Mutex<HashMap<GraphId, Arc<Layout>>>);

impl Layouts {
    /// `None` if the layout library gives up on the graph.
    pub(super) async fn of(&self, graph: &Arc<Graph>) -> Option<Arc<Layout>> {
        let (id, graph) = (graph.id(), graph.clone());
        if let Some(known) = self.0.lock().get(&id) {
            return Some(known.clone());
        }
        let layout = tokio::task::spawn_blocking(move || Layout::of(&graph)).await.ok()?;
        Some(self.0.lock().entry(id).or_insert(Arc::new(layout)).clone())
    }
}

impl Node {
    fn new(name: &str, forked_by: Option<&String>) -> Self {
        let width = (name.chars().count() as f64 * LETTER_WIDTH + 28.0).max(MIN_WIDTH);
        let (corner, size) = (Point::zero(), Point::new(width, HEIGHT));
        Self { name: name.to_owned(), forked_by: forked_by.cloned(), corner, size }
    }
}

impl Layout {
    fn of(graph: &Graph) -> Self {
        let (mut nodes, mut edges) = outline(graph);
        let mut visual = VisualGraph::new(Orientation::TopToBottom);
        let mut add = |node: &Node| {
            let (shape, look) = (ShapeKind::new_box(""), StyleAttr::simple());
            let mut element = Element::create(shape, look, Orientation::TopToBottom, node.size);
            element.pos = Position::new(Point::zero(), node.size, Point::zero(), GAP);
            visual.add_node(element)
        };
        let handles: Vec<_> = nodes.iter().map(&mut add).collect();
        for (index, edge) in edges.iter().enumerate() {
            let arrow = Arrow::simple_with_properties("", index.to_string());
            visual.add_edge(arrow, handles[edge.from], handles[edge.to]);
        }
        let mut tracer = Tracer { edges: &mut edges, points: Vec::new() };
        visual.do_it(false, false, false, &mut tracer);
        let mut points = tracer.points;
        for (node, handle) in nodes.iter_mut().zip(handles) {
            let (corner, opposite) = visual.pos(handle).bbox(false);
            node.corner = corner;
            points.extend([corner, opposite]);
        }
        let extreme = |pick: fn(f64, f64) -> f64| {
            let both = |a: Point, b: Point| Point::new(pick(a.x, b.x), pick(a.y, b.y));
            points.iter().copied().reduce(both).unwrap_or(Point::zero())
        };
        let corner = extreme(f64::min).sub(Point::splat(MARGIN));
        let size = extreme(f64::max).add(Point::splat(MARGIN)).sub(corner);
        Self { nodes, edges, corner, size }
    }
}

/// The nodes and edges, walked from the start so that the edges that close loops are the ones to point up.
fn outline(graph: &Graph) -> (Vec<Node>, Vec<Edge>) {
    let (mut nodes, mut edges) = (vec![Node::new(&graph.start, None)], Vec::new());
    let mut connect = |from, to, undoes| edges.push(Edge { from, to, undoes, path: String::new() });
    let place = |nodes: &mut Vec<Node>, name: &str, forked_by: Option<&String>| {
        let same = |node: &Node| node.name == name && node.forked_by.as_ref() == forked_by;
        nodes.iter().position(same).unwrap_or_else(|| {
            nodes.push(Node::new(name, forked_by));
            nodes.len() - 1
        })
    };
    for from in 0.. {
        let Some(node) = nodes.get(from) else { break };
        let step = graph.step(node.forked_by.as_ref().unwrap_or(&node.name));
        let (Some(step), is_branch) = (step, node.forked_by.is_some()) else { continue };
        if let Some(fork) = step.fork.as_ref().filter(|_| is_branch) {
            connect(from, place(&mut nodes, &fork.join, None), false);
            continue;
        }
        for next in &step.next {
            connect(from, place(&mut nodes, next, None), step.kind.is_chained());
        }
        for child in step.fork.iter().flat_map(|fork| &fork.sagas) {
            connect(from, place(&mut nodes, child, Some(&step.name)), false);
        }
        for chain in step.revert_before.iter().chain(&step.revert_after) {
            connect(from, place(&mut nodes, chain, None), true);
        }
    }
    (nodes, edges)
}

/// Takes down the curves that the library would draw.
struct Tracer<'a> {
    edges: &'a mut [Edge],
    points: Vec<Point>,
}

impl RenderBackend for Tracer<'_> {
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        (points_back, _): (bool, bool),
        _: &StyleAttr,
        index: Option<String>,
        _: &str,
    ) {
        // Each pair is a control point and then a point on the curve, except the first.
        let Some(((start, first_control), rest)) = path.split_first() else { return };
        let mut curve = vec![*start, *first_control];
        for (control, point) in rest {
            curve.extend([*control, *point, point.add(point.sub(*control))]);
        }
        curve.pop();
        self.points.extend(&curve);
        if points_back {
            curve.reverse();
        }
        let spell = |(at, point): (usize, &Point)| {
            let command = ["M", "C"].get(at).unwrap_or(&" ");
            format!("{command}{:.1},{:.1}", point.x, point.y)
        };
        if let Some(edge) = index.and_then(|index| self.edges.get_mut(index.parse::<usize>().ok()?))
        {
            edge.path = curve.iter().enumerate().map(spell).collect();
        }
    }

    fn draw_rect(
        &mut self,
        _: Point,
        _: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
    }
    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
