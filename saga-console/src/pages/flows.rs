//! The pages for choreographed flows: the list of stalled or matching flows, and one flow's events.

use std::collections::HashMap;

use axum::{
    Extension,
    extract::{Path, Query},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use saga_core::{
    Printable, SagaId,
    operate::{
        Capped, FlowEvent, FlowSummary,
        format::{age, truncate},
    },
};

use super::components::{
    document::{Page, page},
    timeline::{TimelineItems, payload},
    widgets::{card, relative_time},
};
use crate::{
    context::RequestContext,
    error::{Extracted, HttpError},
    format::{capitalize, number},
    operations::flows::{Flow, FlowSearch},
};

/// Names come from other services, which may send any length.
const MAX_NAME: usize = 100;
/// How often an unfinished flow's page reloads.
const REFRESH_SECONDS: u32 = 15;

pub(super) fn url(ctx: &RequestContext, flow: &FlowSummary) -> String {
    ctx.url(&format!("/flows/{}", flow.last.saga_id))
}

pub(super) async fn list(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<FlowSearch>>,
) -> Result<Response, HttpError> {
    let Query(search) = search?;
    let found = match search.run(&ctx).await {
        Err(error) if error.status != StatusCode::BAD_REQUEST => return Err(error),
        found => found,
    };
    let (title, empty) = if search.q.is_empty() {
        ("Stalled flows", "No unfinished flow has been quiet for that long.")
    } else {
        ("Flows with this key or id", "No flow has this business key or id.")
    };
    let body = html! {
        div.heading { h1 { "Flows" } span.muted { "Services that react to each other's events" } }
        form.card.filters action=(ctx.url("/flows")) {
            label.span { "Business key or id" input name="q" value=(search.q) autocomplete="off"; }
            label { "Or quiet for" input name="quiet_for" value=(search.quiet_for()); }
            div.buttons { button.primary { "Search" } a href=(ctx.url("/flows")) { "Clear" } }
        }
        @match &found {
            Err(error) => p.notice.bad role="alert" { (capitalize(&error.message)) "." },
            Ok(found) if found.items.is_empty() => (card(title, html! {}, html! { p.empty { (empty) } })),
            Ok(found) => (table(&ctx, title, found)),
        }
    };
    let status = found.map_or_else(|error| error.status, |_| StatusCode::OK);
    Ok((status, page(&ctx, "Flows", body)).into_response())
}

pub(super) fn table(ctx: &RequestContext, title: &str, flows: &Capped<FlowSummary>) -> Markup {
    let rows = html! { table.sagas {
        thead { tr {
            th { "Business key" } th { "Status" } th { "Flow" } th { "Last event" } th.number { "Quiet for" }
        } }
        tbody { @for flow in &flows.items { tr {
            td.key { a href=(url(ctx, flow)) { (Printable(&flow.last.business_key)) } }
            td.status { (status_tags(flow)) }
            td { (name(&flow.last.flow)) }
            td { code { (name(flow.last.event.name())) } }
            td.number.muted title=(flow.updated_at) { (age(ctx.now.since(flow.updated_at))) }
        } } }
    } };
    card(title, count(flows), rows)
}

pub(super) async fn show(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
) -> Page {
    let Flow { summary, events } = Flow::read(&ctx, &id?.0).await?;
    let last = &summary.last;
    let body = html! {
        div.heading data-live=[(!summary.finished).then_some(REFRESH_SECONDS)] {
            h1.key { (Printable(&last.business_key)) }
            span #status { (status_tags(&summary)) }
        }
        dl.facts {
            div { dt { "Flow" } dd { (name(&last.flow)) } }
            div { dt { "Id" } dd { code { (last.saga_id) } } }
            div { dt { "Last event" } dd { (relative_time(&ctx, summary.updated_at)) } }
        }
        @if !summary.finished {
            div.notice.busy {
                h2 { "Nothing has followed " code { (name(last.event.name())) } " from " (name(&last.service)) }
                p { "If it stays so, look at the services that react to that event, and at their dead letters." }
            }
        }
        (card("Timeline", count(&events), timeline(&events.items)))
    };
    Ok(page(&ctx, &last.business_key, body))
}

fn timeline(events: &[FlowEvent]) -> Markup {
    let by_id: HashMap<_, _> = events.iter().map(|event| (&event.id, event)).collect();
    let mut items = TimelineItems::default();
    html! { ol.timeline #timeline { @for record in events {
        (items.item(record.at, if record.ends_flow { "good" } else { "busy" }, html! {
            p {
                strong { (name(record.event.name())) } " " span.tag { (name(&record.service)) } " "
                span.muted { @match record.cause.as_ref().map(|cause| by_id.get(cause)) {
                    None => "began the flow",
                    Some(Some(cause)) => { "after " (name(cause.event.name())) },
                    Some(None) => "after an event that has not arrived",
                } @if record.ends_flow { ", and ended the flow" } }
            }
            @if let Some(json) = record.event.payload() { (payload("event", json)) }
        }))
    } } }
}

fn status_tags(flow: &FlowSummary) -> Markup {
    html! { @if flow.finished { span.pill.good { "FINISHED" } } @else { span.pill.busy { "UNFINISHED" } } }
}

fn name(text: &str) -> Markup {
    html! { (Printable(&truncate(text, MAX_NAME))) }
}

fn count<T>(list: &Capped<T>) -> Markup {
    html! { @if list.more { "the first " } (number(list.items.len())) }
}
