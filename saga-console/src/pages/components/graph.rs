//! Draws a saga's graph as SVG. With a report, it colours the steps by what happened to that saga.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use maud::{Markup, html};
use saga_core::{
    Graph, Printable, StepKind, StepStatus, StepView, Wait, Waiting,
    operate::{ForkReport, Report},
};

use crate::{
    context::RequestContext,
    format::number,
    shared::graph_layout::{BoxRole, Edge, GraphBox, Layout},
};

/// A wider graph gets the CSS class `large`.
const LARGE_WIDTH: f64 = 560.0;

pub(crate) async fn draw(
    ctx: &RequestContext,
    graph: &Arc<Graph>,
    report: Option<&Report>,
) -> Markup {
    let Some(layout) = ctx.layouts.of(graph).await else {
        return html! { p.empty { "This graph cannot be drawn." } };
    };
    let Layout { boxes, edges, corner, size } = &*layout;
    let saga_path = SagaPath::of(report);
    let view = format!("{:.0} {:.0} {:.0} {:.0}", corner.x, corner.y, size.x, size.y);
    html! {
        div.picture { svg role="img" aria-label="The saga's steps" viewBox=(view)
            width=(size.x.round()) height=(size.y.round()) .large[size.x > LARGE_WIDTH] {
            defs { @for id in ["head", "head-taken"] {
                marker #(id) viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8"
                    markerUnits="userSpaceOnUse" orient="auto" { path d="M0,0L8,4L0,8z" {} }
            } }
            @for edge in edges {
                @let taken = saga_path.took(edge, boxes);
                path.edge.taken[taken].undo[edge.undoes] d=(edge.path)
                    marker-end=(if taken { "url(#head-taken)" } else { "url(#head)" }) {}
            }
            @for item in boxes {
                @let (tone, caption) = saga_path.describe(item);
                g.node.(tone).branches[item.forked_by().is_some() || item.branch.is_some()].current[saga_path.is_at(item)]
                    data-step=(item.name) transform=(format!("translate({:.1} {:.1})", item.corner.x, item.corner.y)) {
                    rect width=(item.size.x) height=(item.size.y) rx="9" {}
                    text.name x=(item.size.x / 2.0) y="20" { (Printable(&item.name)) }
                    text.caption x=(item.size.x / 2.0) y="37" { (caption) }
                }
            }
        } }
    }
}

/// The path that one saga took through its graph. Without a report, it is empty.
struct SagaPath<'a> {
    report: Option<&'a Report>,
    last_visits: HashMap<&'a str, &'a StepView>,
    /// Each pair of steps that ran one right after the other.
    moves: HashSet<(&'a str, &'a str)>,
}

impl<'a> SagaPath<'a> {
    fn of(report: Option<&'a Report>) -> Self {
        let visits = report.map_or(&[][..], |report| &report.history.steps);
        let last_visits = visits.iter().map(|view| (view.step.as_str(), view)).collect();
        let moves =
            visits.array_windows().map(|[a, b]| (a.step.as_str(), b.step.as_str())).collect();
        Self { report, last_visits, moves }
    }

    fn took(&self, edge: &Edge, boxes: &[GraphBox]) -> bool {
        let (from, to) = (&boxes[edge.from], &boxes[edge.to]);
        let reached = |item: &GraphBox| self.last_visits.contains_key(item.name.as_str());
        match (root_fork(from, boxes), root_fork(to, boxes)) {
            (None, Some(step)) => self.fork(step).is_some(),
            // Each branch has a path of its own, which its page shows.
            (Some(_), Some(_)) => false,
            (Some(step), None) => self.fork(step).is_some() && reached(to),
            _ if edge.undoes => reached(from) && reached(to),
            _ => self.moves.contains(&(from.name.as_str(), to.name.as_str())),
        }
    }

    /// The step's last fork.
    fn fork(&self, step: &str) -> Option<&'a ForkReport> {
        self.report?.forks.iter().rfind(|fork| fork.step == step)
    }

    /// Whether the saga is at this box now.
    fn is_at(&self, item: &GraphBox) -> bool {
        self.report.filter(|_| item.branch.is_none()).is_some_and(|report| {
            let on_branches = report.waiting == Some(Waiting::Branches);
            let step = if on_branches { item.forked_by() } else { Some(&item.name) };
            step.is_some() && step == report.summary.step.as_ref()
        })
    }

    /// The box's CSS class and its caption.
    fn describe(&self, item: &GraphBox) -> (&'static str, String) {
        let is_own = item.branch.is_none();
        let unvisited = if self.report.is_some() && is_own { "unvisited" } else { "plain" };
        let step = match &item.role {
            BoxRole::Step(step) => step.as_deref(),
            BoxRole::Branches { forked_by, wait } => {
                let caption = match wait {
                    Wait::Settled => "each may fail alone",
                    Wait::First => "the first wins",
                    _ => "branches",
                };
                let fork = self.fork(forked_by).filter(|_| is_own);
                return fork.map_or((unvisited, caption.to_owned()), |it| self.describe_fork(it));
            }
        };
        let kind = step.map_or(StepKind::Query, |step| step.kind);
        let kind_name = kind.as_str().replace('_', " ");
        let Some(view) = self.last_visits.get(item.name.as_str()).filter(|_| is_own) else {
            let ends = step.is_some_and(|step| step.ends && !step.next.is_empty());
            return (unvisited, if ends { format!("{kind_name} · may end") } else { kind_name });
        };
        let waits = self.is_at(item) && self.report.is_some_and(|report| report.waiting.is_some());
        let (tone, status) = match view.status {
            StepStatus::Pending | StepStatus::Executing if waits => ("busy", "waiting"),
            StepStatus::Executing => ("busy", "running"),
            StepStatus::Succeeded => ("good", "done"),
            StepStatus::FailedRetryable => ("warn", "retrying"),
            StepStatus::FailedFinal => ("bad", "failed"),
            StepStatus::Compensating if kind.is_chained() => ("warn", "running"),
            StepStatus::Compensating => ("warn", "undoing"),
            StepStatus::Compensated if kind.is_chained() => ("undone", "done"),
            StepStatus::Compensated => ("undone", "undone"),
            StepStatus::CompensationFailed => ("bad", "undo failed"),
            _ => ("idle", "pending"),
        };
        let lead =
            if view.visit > 0 { format!("visit {}", number(view.visit + 1)) } else { kind_name };
        (tone, format!("{lead} · {status}"))
    }

    fn describe_fork(&self, fork: &ForkReport) -> (&'static str, String) {
        let turned_back = self.report.is_some_and(|report| report.failure.is_some());
        let all = number(fork.branches.len());
        match (fork.unfinished, fork.dropped.len()) {
            (0, _) if turned_back => ("undone", format!("fork of {all}")),
            (0, 0) => ("good", format!("fork of {all} · done")),
            (0, dropped) => ("good", format!("{} of {all} dropped", number(dropped))),
            (left, _) => ("busy", format!("{} of {all} unfinished", number(left))),
        }
    }
}

/// For a box in a branch, or at the head of one, the saga's own step that forks that.
fn root_fork<'a>(item: &'a GraphBox, boxes: &'a [GraphBox]) -> Option<&'a String> {
    item.branch.map_or(item.forked_by(), |head| root_fork(&boxes[head], boxes))
}
