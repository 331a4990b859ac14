//! The search page, with its form and results, and the find box in the navigation bar.

use std::collections::BTreeSet;

use axum::{
    Extension,
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use saga_core::{
    Graph, Printable, Status,
    operate::{Capped, FlowSummary, Search, SearchError},
};

use super::{
    components::{document::page, widgets::saga_table},
    flows,
};
use crate::{
    context::RequestContext,
    error::{Extracted, HttpError},
    format::capitalize,
    operations::{flows::FlowSearch, overview::ACTIVE},
};

/// Goes straight to the saga or the flow if only one has the key or id.
pub(super) async fn find(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<Search>>,
) -> Result<Redirect, HttpError> {
    let Query(search) = search?;
    let sagas = ctx.inspector.lookup(&search.id_or_key).await?;
    let flows = flows_with_key(&ctx, &search).await?.map(|flows| flows.items).unwrap_or_default();
    Ok(Redirect::to(&match (sagas.as_slice(), flows.as_slice()) {
        ([only], []) => ctx.saga_url(&only.id),
        ([], [only]) => flows::url(&ctx, only),
        _ => ctx.search_url(&search),
    }))
}

/// The flows that have the search's id or business key, or `None` if there are none.
async fn flows_with_key(
    ctx: &RequestContext,
    search: &Search,
) -> Result<Option<Capped<FlowSummary>>, HttpError> {
    if search.id_or_key.is_empty() || ctx.flows.is_none() {
        return Ok(None);
    }
    let found =
        FlowSearch { q: search.id_or_key.clone(), ..FlowSearch::default() }.run(ctx).await?;
    Ok(if found.items.is_empty() { None } else { Some(found) })
}

pub(super) async fn show(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<Search>>,
) -> Result<Response, HttpError> {
    let Query(search) = search?;
    let found = match ctx.inspector.search(&search).await {
        Err(SearchError::Engine(error)) => return Err(error.into()),
        found => found,
    };
    let graphs = ctx.inspector.graphs().await?;
    let flows = flows_with_key(&ctx, &search).await?;
    let first = search.clone().after("");
    let empty = if search.id_or_key.is_empty() {
        "No saga matches."
    } else {
        "No saga matches. A business key must be whole, and in the same letter case."
    };
    let body = html! {
        div.heading {
            h1 { "Sagas" }
            @if ctx.may_act() && found.as_ref().is_ok_and(|found| !found.sagas.is_empty()) {
                a.button href=(ctx.bulk_retry_url(&first)) { "Retry all that match…" }
            }
        }
        (form(&ctx, &search, &graphs))
        @match &found {
            Err(error) => p.notice.bad role="alert" { (capitalize(&error.to_string())) "." },
            Ok(found) => section.card {
                (saga_table(&ctx, &found.sagas, empty))
                @if found.next.is_some() || !search.after.is_empty() { footer {
                    @if !search.after.is_empty() { a href=(ctx.search_url(&first)) { "First page" } }
                    @if let Some(next) = &found.next {
                        a rel="next" href=(ctx.search_url(&first.after(next))) { "Next page" }
                    }
                } }
            },
        }
        @if let Some(flows) = &flows { (flows::table(&ctx, "Flows with this key or id", flows)) }
    };
    let status = if found.is_ok() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    Ok((status, page(&ctx, "Sagas", body)).into_response())
}

fn form(ctx: &RequestContext, search: &Search, graphs: &[Graph]) -> Markup {
    let sagas: BTreeSet<_> = graphs.iter().map(|graph| graph.name.as_str()).collect();
    let steps: BTreeSet<_> =
        graphs.iter().flat_map(|graph| &graph.steps).map(|step| step.name.as_str()).collect();
    let groups = [
        ("", "Any"),
        (Search::NEEDS_PERSON, "Needs a person"),
        (ACTIVE, "Running or compensating"),
    ];
    let statuses =
        groups.into_iter().chain(Status::ALL.iter().map(|one| (one.as_str(), one.as_str())));
    let orders = [("", "Newest first"), ("oldest", "Oldest first")];
    html! {
        form.card.filters action=(ctx.url("/sagas")) {
            label.span { "Business key or id" input name="q" value=(search.id_or_key) autocomplete="off"; }
            @if !search.field.is_empty() || graphs.iter().any(|graph| !graph.indexed.is_empty()) {
                label.span { "Indexed field" input name="where" value=(search.field) placeholder="such as customer=c-17"; }
            }
            label { "Status" (select("status", &search.status, statuses.collect())) }
            label { "Saga" (select("saga", &search.saga, any_of(sagas))) }
            label { "Step" (select("step", &search.step, any_of(steps))) }
            label { "Version" input name="version" value=(search.version) inputmode="numeric" placeholder="Any"; }
            label { "Older than" input name="older_than" value=(search.older_than) placeholder="such as 15m"; }
            label { "Newer than" input name="newer_than" value=(search.newer_than) placeholder="such as 2 days"; }
            label { "Order" (select("order", &search.order, orders.into())) }
            @if !search.root.is_empty() { label.span { "Branches of" input name="root" value=(search.root); } }
            div.buttons { button.primary { "Search" } a href=(ctx.url("/sagas")) { "Clear" } }
        }
    }
}

fn any_of(names: BTreeSet<&str>) -> Vec<(&str, &str)> {
    [("", "Any")].into_iter().chain(names.into_iter().map(|name| (name, name))).collect()
}

fn select<'a>(name: &str, chosen: &'a str, mut options: Vec<(&'a str, &'a str)>) -> Markup {
    if options.iter().all(|(value, _)| *value != chosen) {
        options.push((chosen, chosen));
    }
    html! { select name=(name) { @for (value, label) in options {
        option value=(value) selected[value == chosen] { (Printable(label)) }
    } } }
}
