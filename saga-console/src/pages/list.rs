//! Searching.

use std::collections::BTreeSet;

use axum::{
    Extension,
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use saga_core::{Graph, Printable, Status, operate::FlowSummary};

use super::{
    flows, page,
    widgets::{saga_table, search_url},
};
use crate::{
    flows::{Capped, FlowSearch},
    guard::Visit,
    overview::ACTIVE,
    problem::{Given, Problem},
    search::{NEEDS_PERSON, Search, SearchError, lookup},
    words::sentence,
};

/// Goes straight to the saga or the flow if only one has the key or id.
pub(super) async fn find(
    Extension(visit): Extension<Visit>,
    search: Given<Query<Search>>,
) -> Result<Redirect, Problem> {
    let Query(search) = search?;
    let sagas = lookup(&visit.inspector, &search.q).await?;
    let flows = flows_with_key(&visit, &search).await?.map(|flows| flows.items).unwrap_or_default();
    Ok(Redirect::to(&match (sagas.as_slice(), flows.as_slice()) {
        ([only], []) => visit.saga_url(&only.id),
        ([], [only]) => flows::url(&visit, only),
        _ => search_url(&visit, &search),
    }))
}

/// `None` if there are none.
async fn flows_with_key(
    visit: &Visit,
    search: &Search,
) -> Result<Option<Capped<FlowSummary>>, Problem> {
    if search.q.is_empty() || visit.flows.is_none() {
        return Ok(None);
    }
    let found = FlowSearch { q: search.q.clone(), ..FlowSearch::default() }.run(visit).await?;
    Ok(Some(found).filter(|found| !found.items.is_empty()))
}

pub(super) async fn show(
    Extension(visit): Extension<Visit>,
    search: Given<Query<Search>>,
) -> Result<Response, Problem> {
    let Query(search) = search?;
    let found = match search.run(&visit.inspector).await {
        Err(SearchError::Engine(error)) => return Err(error.into()),
        found => found,
    };
    let graphs = visit.inspector.graphs().await?;
    let flows = flows_with_key(&visit, &search).await?;
    let first = Search { after: String::new(), ..search.clone() };
    let empty = if search.q.is_empty() {
        "No saga matches."
    } else {
        "No saga matches. A business key must be whole, and in the same letter case."
    };
    let body = html! {
        div.heading {
            h1 { "Sagas" }
            @if visit.may_act() && found.as_ref().is_ok_and(|found| !found.sagas.is_empty()) {
                a.button href=(visit.url(&format!("/retry{}", first.query()))) { "Retry all that match…" }
            }
        }
        (form(&visit, &search, &graphs))
        @match &found {
            Err(error) => p.notice.bad role="alert" { (sentence(&error.to_string())) "." },
            Ok(found) => section.card {
                (saga_table(&visit, &found.sagas, empty))
                @if found.next.is_some() || !search.after.is_empty() { footer {
                    @if !search.after.is_empty() { a href=(search_url(&visit, &first)) { "First page" } }
                    @if let Some(after) = found.next.clone() {
                        a rel="next" href=(search_url(&visit, &Search { after, ..first })) { "Next page" }
                    }
                } }
            },
        }
        @if let Some(flows) = &flows { (flows::table(&visit, "Flows with this key or id", flows)) }
    };
    let status = if found.is_ok() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    Ok((status, page(&visit, "Sagas", body)).into_response())
}

fn form(visit: &Visit, search: &Search, graphs: &[Graph]) -> Markup {
    let sagas: BTreeSet<_> = graphs.iter().map(|graph| graph.name.as_str()).collect();
    let steps: BTreeSet<_> =
        graphs.iter().flat_map(|graph| &graph.steps).map(|step| step.name.as_str()).collect();
    let groups =
        [("", "Any"), (NEEDS_PERSON, "Needs a person"), (ACTIVE, "Running or compensating")];
    let statuses =
        groups.into_iter().chain(Status::ALL.iter().map(|one| (one.as_str(), one.as_str())));
    let orders = [("", "Newest first"), ("oldest", "Oldest first")];
    html! {
        form.card.filters action=(visit.url("/sagas")) {
            label.span { "Business key or id" input name="q" value=(search.q) autocomplete="off"; }
            label { "Status" (select("status", &search.status, statuses.collect())) }
            label { "Saga" (select("saga", &search.saga, any_of(sagas))) }
            label { "Step" (select("step", &search.step, any_of(steps))) }
            label { "Version" input name="version" value=(search.version) inputmode="numeric" placeholder="Any"; }
            label { "Older than" input name="older_than" value=(search.older_than) placeholder="such as 15m"; }
            label { "Newer than" input name="newer_than" value=(search.newer_than) placeholder="such as 2 days"; }
            label { "Order" (select("order", &search.order, orders.into())) }
            @if !search.root.is_empty() { label.span { "Branches of" input name="root" value=(search.root); } }
            div.buttons { button.primary { "Search" } a href=(visit.url("/sagas")) { "Clear" } }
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
