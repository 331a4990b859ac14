//! The stored versions: how their sagas ended, and their graphs.

use std::sync::Arc;

use axum::{Extension, extract::Path, http::StatusCode};
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use saga_core::{Graph, Printable, Status, operate::VersionCount};

use super::{
    Page, page, picture,
    widgets::{card, pill, relative_time, search_url, tone},
};
use crate::{
    counts::Counts,
    error::{Extracted, HttpError},
    format::number,
    middleware::RequestContext,
    search::Search,
};

pub(super) fn link(ctx: &RequestContext, saga: &str, version: u32) -> Markup {
    let name = utf8_percent_encode(saga, NON_ALPHANUMERIC).to_string().replace("%2D", "-");
    html! { a href=(ctx.url(&format!("/versions/{name}/{version}"))) { (Printable(saga)) " v" (version) } }
}

fn count_link(ctx: &RequestContext, version: &VersionCount, status: Status) -> Markup {
    let (saga, number_text) = (version.saga.clone(), version.version.to_string());
    let search =
        Search { saga, version: number_text, status: status.to_string(), ..Search::default() };
    html! { @match version.by_status.get(&status) {
        Some(count) => a href=(search_url(ctx, &search)) { (number(count)) },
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
        div.heading data-live=[counts.is_none().then_some(2)] {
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
    let mut shapes = Vec::new();
    for graph in graphs.into_iter().map(Arc::new) {
        shapes.push((picture::draw(&ctx, &graph, None).await, graph));
    }
    let body = html! {
        div.heading {
            h1 { (Printable(&title)) }
            @if let Some(counts) = counts { span.counts { @for status in counts.by_status.keys() {
                span { (pill(*status)) " " (count_link(&ctx, counts, *status)) }
            } } }
        }
        @if shapes.len() > 1 { p.muted { "This version was changed while unused, so it has several graphs." } }
        @for (picture, graph) in shapes {
            div.columns {
                (card("Graph", html! {}, picture))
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
