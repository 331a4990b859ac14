//! The pages for saga versions: the outcomes of each, and one version's graph and steps.

use std::sync::Arc;

use axum::{Extension, extract::Path, http::StatusCode};
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use saga_core::{
    Graph, Printable, Status,
    operate::{Search, VersionCount},
};

use super::components::{
    document::{Page, page},
    graph,
    widgets::{card, pill, relative_time, tone},
};
use crate::{
    context::RequestContext,
    error::{Extracted, HttpError},
    format::number,
    shared::counts::Counts,
};

/// How often the page reloads until the first count has ended.
const REFRESH_SECONDS: u32 = 2;

pub(super) fn link(ctx: &RequestContext, saga: &str, version: u32) -> Markup {
    let name = utf8_percent_encode(saga, NON_ALPHANUMERIC).to_string().replace("%2D", "-");
    html! { a href=(ctx.url(&format!("/versions/{name}/{version}"))) { (Printable(saga)) " v" (version) } }
}

fn count_link(ctx: &RequestContext, version: &VersionCount, status: Status) -> Markup {
    let search = Search::default().saga(&version.saga).version(version.version).status(status);
    html! { @match version.by_status.get(&status) {
        Some(count) => a href=(ctx.search_url(&search)) { (number(count)) },
        None => span.muted { "0" },
    } }
}

pub(super) fn outcomes(ctx: &RequestContext, counts: Option<&Counts>) -> Markup {
    let versions = counts.iter().flat_map(|counts| counts.totals.iter().zip(&counts.unfinished));
    let table = html! {
        @if counts.is_none() { p.empty { "The counts are not in yet." } }
        @else if counts.is_some_and(|counts| counts.totals.is_empty()) { p.empty { "No saga is stored." } }
        @else { div.scroll { table {
            thead { tr {
                th { "Version" } th.wide {} th.number { "Succeeded" } th.number { "Compensated" }
                th.number { "Failed" } th.number { "Unfinished" } th.number { "Total" }
            } }
            tbody { @for (version, unfinished) in versions { tr {
                td.nowrap { (link(ctx, &version.saga, version.version)) }
                td.wide { (bar(version)) }
                @for status in [Status::Succeeded, Status::Compensated, Status::FailedManual] {
                    td.number { (count_link(ctx, version, status)) }
                }
                td.number { (number(unfinished.total)) }
                td.number { (number(version.total)) }
            } } }
        } } }
    };
    card("Outcomes by version", html! {}, table)
}

/// A bar with a part for each status, as wide as its share of the version's sagas.
fn bar(version: &VersionCount) -> Markup {
    let parts = version.by_status.iter().scan(0, |start, (status, count)| {
        *start += count;
        Some((status, *start - count, count))
    });
    html! {
        svg.bar viewBox={ "0 0 " (version.total.max(1)) " 1" } preserveAspectRatio="none" {
            @for (status, start, count) in parts {
                rect.(tone(*status)) x=(start) width=(count) height="1" {
                    title { (status) ": " (number(count)) }
                }
            }
        }
    }
}

pub(super) async fn show(Extension(ctx): Extension<RequestContext>) -> Page {
    let counts = ctx.counts.recent(&ctx.inspector).await.transpose()?;
    let body = html! {
        div.heading data-live=[counts.is_none().then_some(REFRESH_SECONDS)] {
            h1 { "Versions" }
            @if let Some(counts) = &counts { span.muted { "Counted " (relative_time(&ctx, counts.counted_at)) } }
        }
        (outcomes(&ctx, counts.as_deref()))
        p.muted {
            "A version's code can be removed once it has no unfinished sagas and none start on it. "
            "A branch counts as unfinished until the saga that it belongs to ends."
        }
    };
    Ok(page(&ctx, "Versions", body))
}

pub(super) async fn show_one(
    Extension(ctx): Extension<RequestContext>,
    path: Extracted<Path<(String, u32)>>,
) -> Page {
    let Path((saga, version)) = path?;
    let mut graphs = ctx.inspector.graphs().await?;
    graphs.retain(|graph| graph.name == saga && graph.version == version);
    let title = format!("{saga} v{version}");
    if graphs.is_empty() {
        return Err(HttpError::new(StatusCode::NOT_FOUND, format!("there is no saga {title}")));
    }
    let counts = ctx.counts.recent(&ctx.inspector).await.and_then(Result::ok);
    let mut totals = counts.iter().flat_map(|counts| &counts.totals);
    let counts = totals.find(|count| count.saga == saga && count.version == version);
    let mut drawings = Vec::new();
    for graph in graphs.into_iter().map(Arc::new) {
        drawings.push((graph::draw(&ctx, &graph, None).await, graph));
    }
    let body = html! {
        div.heading {
            h1 { (Printable(&title)) }
            @if let Some(counts) = counts { span.counts { @for status in counts.by_status.keys() {
                span { (pill(*status)) " " (count_link(&ctx, counts, *status)) }
            } } }
        }
        @if drawings.len() > 1 { p.muted { "This version was changed while unused, so it has several graphs." } }
        @for (svg, graph) in drawings {
            div.columns {
                (card("Graph", html! {}, svg))
                (card("Steps", html! {}, step_table(&graph)))
            }
        }
    };
    Ok(page(&ctx, &title, body))
}

fn step_table(graph: &Graph) -> Markup {
    html! { div.scroll { table {
        thead { tr { th { "Step" } th { "Kind" } th { "Service" } th { "In doubt" } th { "Callbacks" } } }
        tbody { @for step in &graph.steps { tr {
            td.nowrap { code { (Printable(&step.name)) } }
            td { (step.kind) }
            td { (Printable(step.service.as_deref().unwrap_or(""))) }
            td { @if let Some(policy) = step.in_doubt { (format!("{policy:?}").to_lowercase()) } }
            td { @match (step.resumes, step.revert_resumes) {
                (true, true) => "both ways", (true, false) => "yes", (false, true) => "on revert", _ => {},
            } }
        } } }
    } } }
}
