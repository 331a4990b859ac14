//! A graph as an SVG picture, coloured by what happened to one saga.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use maud::{Markup, html};
use saga_core::{Graph, Printable, StepKind, StepStatus, StepView, Waiting, operate::Report};

use super::layout::{Edge, GraphBox, Layout};
use crate::{format::number, middleware::RequestContext};

pub(super) async fn draw(
    ctx: &RequestContext,
    graph: &Arc<Graph>,
    report: Option<&Report>,
) -> Markup {
    let Some(layout) = ctx.layouts.of(graph).await else {
        return html! { p.empty { "This graph cannot be drawn." } };
    };
    let Layout { nodes, edges, corner, size } = &*layout;
    let saga_path = SagaPath::of(graph, report);
    let view = format!("{:.0} {:.0} {:.0} {:.0}", corner.x, corner.y, size.x, size.y);
    html! {
        div.picture { svg role="img" aria-label="The saga's steps" viewBox=(view)
            width=(size.x.round()) height=(size.y.round()) .large[size.x > 560.0] {
            defs { @for id in ["head", "head-taken"] {
                marker #(id) viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8"
                    markerUnits="userSpaceOnUse" orient="auto" { path d="M0,0L8,4L0,8z" {} }
            } }
            @for edge in edges {
                @let taken = saga_path.took(edge, nodes);
                path.edge.taken[taken].undo[edge.undoes] d=(edge.path)
                    marker-end=(if taken { "url(#head-taken)" } else { "url(#head)" }) {}
            }
            @for node in nodes {
                @let (tone, caption) = saga_path.describe(node);
                g.node.(tone).branches[node.forked_by.is_some()].current[saga_path.is_at(node)]
                    data-step=(node.name) transform=(format!("translate({:.1} {:.1})", node.corner.x, node.corner.y)) {
                    rect width=(node.size.x) height=(node.size.y) rx="9" {}
                    text.name x=(node.size.x / 2.0) y="20" { (Printable(&node.name)) }
                    text.caption x=(node.size.x / 2.0) y="37" { (caption) }
                }
            }
        } }
    }
}

/// The way that one saga took through its graph.
struct SagaPath<'a> {
    graph: &'a Graph,
    report: Option<&'a Report>,
    last_visits: HashMap<&'a str, &'a StepView>,
    moves: HashSet<(&'a str, &'a str)>,
}

impl<'a> SagaPath<'a> {
    fn of(graph: &'a Graph, report: Option<&'a Report>) -> Self {
        let visits = report.map_or(&[][..], |report| &report.history.steps);
        let last_visits = visits.iter().map(|view| (view.step.as_str(), view)).collect();
        let moves =
            visits.array_windows().map(|[a, b]| (a.step.as_str(), b.step.as_str())).collect();
        Self { graph, report, last_visits, moves }
    }

    fn took(&self, edge: &Edge, nodes: &[GraphBox]) -> bool {
        let (from, to) = (&nodes[edge.from], &nodes[edge.to]);
        let reached = |node: &GraphBox| self.last_visits.contains_key(node.name.as_str());
        match (&from.forked_by, &to.forked_by) {
            (_, Some(step)) => self.branches(step).is_some(),
            (Some(step), _) => self.branches(step).is_some() && reached(to),
            _ if edge.undoes => reached(from) && reached(to),
            _ => self.moves.contains(&(from.name.as_str(), to.name.as_str())),
        }
    }

    /// How many branches the step's last fork has, and how many are unfinished.
    fn branches(&self, step: &str) -> Option<(usize, usize)> {
        let fork = self.report?.forks.iter().rfind(|fork| fork.step == step)?;
        Some((fork.branches.len(), fork.unfinished))
    }

    fn is_at(&self, node: &GraphBox) -> bool {
        self.report.is_some_and(|report| {
            let on_branches = report.waiting == Some(Waiting::Branches);
            let step = if on_branches { node.forked_by.as_ref() } else { Some(&node.name) };
            step.is_some() && step == report.summary.step.as_ref()
        })
    }

    fn describe(&self, node: &GraphBox) -> (&'static str, String) {
        let unvisited = if self.report.is_some() { "unvisited" } else { "plain" };
        if let Some(step) = &node.forked_by {
            let turned_back = self.report.is_some_and(|report| report.failure.is_some());
            return match self.branches(step) {
                None => (unvisited, "branches".to_owned()),
                Some((all, 0)) if turned_back => ("undone", format!("fork of {}", number(all))),
                Some((all, 0)) => ("good", format!("fork of {} · done", number(all))),
                Some((all, left)) => {
                    ("busy", format!("{} of {} unfinished", number(left), number(all)))
                }
            };
        }
        let step = self.graph.step(&node.name);
        let kind = step.map_or(StepKind::Query, |step| step.kind);
        let kind_name = kind.as_str().replace('_', " ");
        let Some(view) = self.last_visits.get(node.name.as_str()) else {
            let ends = step.is_some_and(|step| step.ends && !step.next.is_empty());
            return (unvisited, if ends { format!("{kind_name} · may end") } else { kind_name });
        };
        let waits = self.is_at(node) && self.report.is_some_and(|report| report.waiting.is_some());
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
}
