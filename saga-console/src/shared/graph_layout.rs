//! Computes where the boxes and arrows of a saga's graph go, and caches the result for each graph.
//!
//! `layout-rs` places the boxes in rows. The arrows are routed here. Lengths are in pixels.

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
use saga_core::{Graph, GraphId, GraphStep, Wait};

use super::graph_boxes::boxes_and_edges;

const BOX_HEIGHT: f64 = 48.0;
const MIN_BOX_WIDTH: f64 = 156.0;
/// The space left and right of a name, together.
const BOX_PADDING: f64 = 28.0;
/// The width of one letter in the monospaced font of the names.
const LETTER_WIDTH: f64 = 7.8;
const GAP: Point = Point { x: 28.0, y: 36.0 };
const MARGIN: f64 = 4.0;
/// The length of the straight end of an arrow, which carries its head.
const ARROW_HEAD: f64 = 9.0;
/// An arrow that points up is moved this far right, so that it does not cover one that points down.
const UPWARD_OFFSET: f64 = 16.0;
/// An arrow meets a box at least this far from its corners, before `UPWARD_OFFSET` is added.
const CORNER_CLEARANCE: f64 = 30.0;
/// An arrow meets a box off centre, by the sideways distance to its next point divided by this.
const LEAN_DIVISOR: f64 = 2.5;
/// The curve of an arrow from a box to itself, relative to the middle of the box's right side.
const SELF_LOOP: [(f64, f64); 4] = [(0.0, -10.0), (26.0, -18.0), (26.0, 18.0), (0.0, 10.0)];

/// A step, or the head of the branches of one child saga.
pub(crate) struct GraphBox {
    pub name: String,
    pub role: BoxRole,
    /// The index of the head of the branch that it is in.
    pub branch: Option<usize>,
    pub corner: Point,
    pub size: Point,
}

#[derive(PartialEq)]
pub(crate) enum BoxRole {
    /// It is `None` if a damaged graph lacks the step.
    Step(Option<Box<GraphStep>>),
    Branches {
        forked_by: String,
        wait: Wait,
    },
}

pub(crate) struct Edge {
    pub from: usize,
    pub to: usize,
    /// Whether it leads into a chain that runs when the saga goes back.
    pub undoes: bool,
    /// As SVG path data, from `from` to `to`.
    pub path: String,
}

pub(crate) struct Layout {
    pub boxes: Vec<GraphBox>,
    pub edges: Vec<Edge>,
    pub corner: Point,
    pub size: Point,
}

#[derive(Default)]
pub(crate) struct LayoutCache(Mutex<HashMap<Vec<GraphId>, Arc<Layout>>>);

impl LayoutCache {
    /// `None` if `layout-rs` panics on the graph.
    pub(crate) async fn of(&self, graph: &Arc<Graph>) -> Option<Arc<Layout>> {
        let id = ids(graph);
        if let Some(known) = self.0.lock().get(&id) {
            return Some(known.clone());
        }
        let graph = graph.clone();
        let layout = tokio::task::spawn_blocking(move || Layout::of(&graph)).await.ok()?;
        Some(self.0.lock().entry(id).or_insert(Arc::new(layout)).clone())
    }
}

/// A branch may change while its parent's id stays the same.
fn ids(graph: &Graph) -> Vec<GraphId> {
    std::iter::once(graph.id()).chain(graph.branches.iter().flat_map(ids)).collect()
}

impl GraphBox {
    pub(super) fn new(name: &str, role: BoxRole, branch: Option<usize>) -> Self {
        let width = (name.chars().count() as f64 * LETTER_WIDTH + BOX_PADDING).max(MIN_BOX_WIDTH);
        let size = Point::new(width, BOX_HEIGHT);
        Self { name: name.to_owned(), role, branch, corner: Point::zero(), size }
    }

    pub(crate) fn forked_by(&self) -> Option<&String> {
        match &self.role {
            BoxRole::Branches { forked_by, .. } => Some(forked_by),
            BoxRole::Step(_) => None,
        }
    }
}

impl Layout {
    fn of(graph: &Graph) -> Self {
        let (mut boxes, mut edges) = boxes_and_edges(graph);
        let mut visual = VisualGraph::new(Orientation::TopToBottom);
        let mut add = |item: &GraphBox| {
            let mut element = Element::create(
                ShapeKind::new_box(""),
                StyleAttr::simple(),
                Orientation::TopToBottom,
                item.size,
            );
            element.pos = Position::new(Point::zero(), item.size, Point::zero(), GAP);
            visual.add_node(element)
        };
        let handles: Vec<_> = boxes.iter().map(&mut add).collect();
        for (index, edge) in edges.iter().enumerate().filter(|(_, edge)| edge.from != edge.to) {
            let arrow = Arrow::simple_with_properties("", index.to_string());
            visual.add_edge(arrow, handles[edge.from], handles[edge.to]);
        }
        let mut waypoints = Waypoints::default();
        visual.do_it(false, false, false, &mut waypoints);
        let mut points = Vec::new();
        for (item, handle) in boxes.iter_mut().zip(handles) {
            item.corner = visual.pos(handle).bbox(false).0;
            points.extend([item.corner, item.corner.add(item.size)]);
        }
        for (index, edge) in edges.iter_mut().enumerate() {
            let via = waypoints.0.remove(&index).unwrap_or_default();
            let curve = route(&boxes[edge.from], &boxes[edge.to], &via);
            let path_data = |(at, point): (usize, &Point)| {
                format!("{}{:.1},{:.1}", ["M", "C"].get(at).unwrap_or(&" "), point.x, point.y)
            };
            edge.path = curve.iter().enumerate().map(path_data).collect();
            points.extend(curve);
        }
        let extreme = |pick: fn(f64, f64) -> f64| {
            let both = |a: Point, b: Point| Point::new(pick(a.x, b.x), pick(a.y, b.y));
            points.iter().copied().reduce(both).unwrap_or(Point::zero())
        };
        let corner = extreme(f64::min).sub(Point::splat(MARGIN));
        let size = extreme(f64::max).add(Point::splat(MARGIN)).sub(corner);
        Self { boxes, edges, corner, size }
    }
}

/// Cubic curves that bend only between rows, so that they never pass behind a box.
///
/// `via` has a point in each row that the edge passes, from the top down.
fn route(from: &GraphBox, to: &GraphBox, via: &[Point]) -> Vec<Point> {
    if std::ptr::eq(from, to) {
        let side =
            |(x, y): (f64, f64)| from.corner.add(Point::new(from.size.x + x, BOX_HEIGHT / 2.0 + y));
        return SELF_LOOP.map(side).into();
    }
    let points_up = to.corner.y < from.corner.y;
    let (upper, lower) = if points_up { (to, from) } else { (from, to) };
    let middle = |item: &GraphBox| item.corner.x + item.size.x / 2.0;
    let port = |item: &GraphBox, toward: Option<&Point>, other: &GraphBox, y| {
        let lean = (toward.map_or(middle(other), |point| point.x) - middle(item)) / LEAN_DIVISOR;
        let offset = if points_up { UPWARD_OFFSET } else { 0.0 };
        let reach = item.size.x / 2.0 - CORNER_CLEARANCE;
        Point::new(middle(item) + lean.clamp(-reach, reach) + offset, item.corner.y + y)
    };
    let mut stops = vec![port(upper, via.first(), lower, BOX_HEIGHT)];
    for point in via {
        stops.extend([-BOX_HEIGHT, BOX_HEIGHT].map(|y| point.add(Point::new(0.0, y / 2.0))));
    }
    stops.push(port(lower, via.last(), upper, 0.0));
    if points_up {
        stops.reverse();
    }
    // The last stretch is straight, for the arrow's head.
    let tip = stops[stops.len() - 1];
    stops.insert(
        stops.len() - 1,
        tip.add(Point::new(0.0, if points_up { ARROW_HEAD } else { -ARROW_HEAD })),
    );
    let bend = |[a, b]: &[Point; 2]| {
        let between = (a.y + b.y) / 2.0;
        [Point::new(a.x, between), Point::new(b.x, between), *b]
    };
    std::iter::once(stops[0]).chain(stops.array_windows().flat_map(bend)).collect()
}

/// A render backend that draws nothing. It records, by edge index, the points at which `layout-rs`
/// leads each edge through the rows between its ends.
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
