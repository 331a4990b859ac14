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

const HEIGHT: f64 = 48.0;
const MIN_WIDTH: f64 = 156.0;
/// Of the monospaced font that names are set in.
const LETTER_WIDTH: f64 = 7.8;
const GAP: Point = Point { x: 28.0, y: 36.0 };
const MARGIN: f64 = 4.0;

/// A step, or the branches of one child saga.
pub(super) struct GraphBox {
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
    pub nodes: Vec<GraphBox>,
    pub edges: Vec<Edge>,
    pub corner: Point,
    pub size: Point,
}

#[derive(Default)]
pub(crate) struct LayoutCache(Mutex<HashMap<GraphId, Arc<Layout>>>);

impl LayoutCache {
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

impl GraphBox {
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
        let mut add = |node: &GraphBox| {
            let (shape, look) = (ShapeKind::new_box(""), StyleAttr::simple());
            let mut element = Element::create(shape, look, Orientation::TopToBottom, node.size);
            element.pos = Position::new(Point::zero(), node.size, Point::zero(), GAP);
            visual.add_node(element)
        };
        let handles: Vec<_> = nodes.iter().map(&mut add).collect();
        for (index, edge) in edges.iter().enumerate().filter(|(_, edge)| edge.from != edge.to) {
            let arrow = Arrow::simple_with_properties("", index.to_string());
            visual.add_edge(arrow, handles[edge.from], handles[edge.to]);
        }
        let mut waypoints = Waypoints::default();
        visual.do_it(false, false, false, &mut waypoints);
        let mut points = Vec::new();
        for (node, handle) in nodes.iter_mut().zip(handles) {
            node.corner = visual.pos(handle).bbox(false).0;
            points.extend([node.corner, node.corner.add(node.size)]);
        }
        for (index, edge) in edges.iter_mut().enumerate() {
            let via = waypoints.0.remove(&index).unwrap_or_default();
            let curve = route(&nodes[edge.from], &nodes[edge.to], &via);
            let spell = |(at, point): (usize, &Point)| {
                format!("{}{:.1},{:.1}", ["M", "C"].get(at).unwrap_or(&" "), point.x, point.y)
            };
            edge.path = curve.iter().enumerate().map(spell).collect();
            points.extend(curve);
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

/// Cubic curves that bend only between rows, so that they never pass behind a box.
///
/// `via` has a point in each row that the edge passes, from the top down.
fn route(from: &GraphBox, to: &GraphBox, via: &[Point]) -> Vec<Point> {
    if std::ptr::eq(from, to) {
        let side = |x, y| from.corner.add(Point::new(from.size.x + x, HEIGHT / 2.0 + y));
        return vec![side(0.0, -10.0), side(26.0, -18.0), side(26.0, 18.0), side(0.0, 10.0)];
    }
    let points_up = to.corner.y < from.corner.y;
    let (upper, lower) = if points_up { (to, from) } else { (from, to) };
    let middle = |node: &GraphBox| node.corner.x + node.size.x / 2.0;
    let port = |node: &GraphBox, toward: Option<&Point>, other: &GraphBox, y| {
        let lean = (toward.map_or(middle(other), |point| point.x) - middle(node)) / 2.5;
        // An edge back must not lie on the edge forward.
        let (aside, reach) = (if points_up { 16.0 } else { 0.0 }, node.size.x / 2.0 - 30.0);
        Point::new(middle(node) + lean.clamp(-reach, reach) + aside, node.corner.y + y)
    };
    let mut stops = vec![port(upper, via.first(), lower, HEIGHT)];
    for point in via {
        stops.extend([-HEIGHT, HEIGHT].map(|y| point.add(Point::new(0.0, y / 2.0))));
    }
    stops.push(port(lower, via.last(), upper, 0.0));
    if points_up {
        stops.reverse();
    }
    // The last stretch is straight, for the arrow's head.
    let tip = stops[stops.len() - 1];
    stops.insert(stops.len() - 1, tip.add(Point::new(0.0, if points_up { 9.0 } else { -9.0 })));
    let bend = |[a, b]: &[Point; 2]| {
        let between = (a.y + b.y) / 2.0;
        [Point::new(a.x, between), Point::new(b.x, between), *b]
    };
    std::iter::once(stops[0]).chain(stops.array_windows().flat_map(bend)).collect()
}

/// The nodes and edges, walked from the start so that the edges that close loops are the ones to point up.
fn outline(graph: &Graph) -> (Vec<GraphBox>, Vec<Edge>) {
    let (mut nodes, mut edges) = (vec![GraphBox::new(&graph.start, None)], Vec::new());
    let mut connect = |from, to, undoes| edges.push(Edge { from, to, undoes, path: String::new() });
    let place = |nodes: &mut Vec<GraphBox>, name: &str, forked_by: Option<&String>| {
        let same = |node: &GraphBox| node.name == name && node.forked_by.as_ref() == forked_by;
        nodes.iter().position(same).unwrap_or_else(|| {
            nodes.push(GraphBox::new(name, forked_by));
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
        for chain in step.revert_before.iter().chain(&step.revert_after) {
            connect(from, place(&mut nodes, chain, None), true);
        }
        for next in &step.next {
            connect(from, place(&mut nodes, next, None), step.kind.is_chained());
        }
        for child in step.fork.iter().flat_map(|fork| &fork.sagas) {
            connect(from, place(&mut nodes, child, Some(&step.name)), false);
        }
    }
    (nodes, edges)
}

/// Takes down where the library leads each edge through the rows between its ends.
#[derive(Default)]
struct Waypoints(HashMap<usize, Vec<Point>>);

impl RenderBackend for Waypoints {
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        _: (bool, bool),
        _: &StyleAttr,
        edge: Option<String>,
        _: &str,
    ) {
        if let (Some(Ok(edge)), [_, via @ .., _]) = (edge.map(|index| index.parse()), path) {
            self.0.insert(edge, via.iter().map(|(_control, point)| *point).collect());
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
