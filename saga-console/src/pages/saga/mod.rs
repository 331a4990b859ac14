//! The page of one saga, and the handler of its action form. Each submodule renders one section.

mod actions;
mod branches;
mod diagnosis;
mod timeline;

use std::time::Duration;

use axum::{
    Extension, Form,
    extract::{Path, Query},
    http::HeaderMap,
    response::{Html, IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use saga_core::{
    Printable, SagaId, Waiting,
    operate::{JsonDiff, Report, Search},
};
use serde::Deserialize;

use super::{
    components::{
        document::{Page, page},
        graph,
        widgets::{card, pairs, relative_time, status_tags, values},
    },
    versions,
};
use crate::{
    auth::cookies,
    context::RequestContext,
    error::{Extracted, ExtractedBody, HttpError},
    format::capitalize,
    operations::{
        action::{ActionName, ActionRequest},
        redact::Redactor,
    },
};

const HOLD_COOKIE_MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const VALUES_SHOWN: usize = 100;
/// A page with this many entries is seldom updated, because each load reads the whole journal.
const LONG_HISTORY: usize = 2000;

#[derive(Default, Deserialize)]
pub(super) struct PageQuery {
    /// The timeline ends before this journal position.
    before: Option<u32>,
    /// How many branches to skip.
    branch: Option<usize>,
}

/// Keeps a hold's token in the browser that took it. A path would not do to tell sagas apart, since an
/// id can be spelt in several ways there.
fn hold_cookie(id: &SagaId) -> String {
    format!("saga_hold_{}", &blake3::hash(id.as_str().as_bytes()).to_hex()[..16])
}

/// An action that was not carried out.
struct Refused<'a> {
    error: &'a HttpError,
    reason: &'a str,
}

pub(super) async fn show(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
    query: Extracted<Query<PageQuery>>,
    headers: HeaderMap,
) -> Page {
    render(&ctx, &id?.0, query?.0, &headers, None).await
}

pub(super) async fn act(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
    headers: HeaderMap,
    action: ExtractedBody<Form<ActionRequest>>,
) -> Result<Response, HttpError> {
    let Path(id) = id?;
    let Form(action) = action?;
    let done = match action.perform(&ctx, &id).await {
        Ok(done) => done,
        Err(error) if error.status.is_client_error() => {
            let refused = Refused { error: &error, reason: &action.reason };
            let page = render(&ctx, &id, PageQuery::default(), &headers, Some(refused)).await?;
            return Ok((error.status, page).into_response());
        }
        Err(error) => return Err(error),
    };
    let hold_cookie = |token, max_age| ctx.cookie(&hold_cookie(&id), token, "/sagas", max_age);
    let cookie = match &done.hold_token {
        Some(token) => Some(hold_cookie(token, HOLD_COOKIE_MAX_AGE)),
        None if matches!(action.action, ActionName::Cancel | ActionName::Dismiss) => None,
        None => Some(hold_cookie("", Duration::ZERO)),
    };
    Ok((cookie, Redirect::to(&ctx.saga_url(&id))).into_response())
}

async fn render(
    ctx: &RequestContext,
    id: &SagaId,
    query: PageQuery,
    headers: &HeaderMap,
    refused: Option<Refused<'_>>,
) -> Page {
    let mut report = ctx.inspector.report(id).await?;
    let redactor = Redactor::new(ctx, &mut report);
    let report = &report;
    let saga = &report.summary;
    let is_holder = report.held_by.as_deref() == Some(ctx.caller_name());
    let cookie = hold_cookie(id);
    let token = cookies(headers, &cookie).next();
    let hold_token = token.filter(|token| is_holder && report.is_held_with(&(*token).into()));
    let has_lost_hold = token.is_some() && hold_token.is_none() && report.held_by.is_some();
    let graph = graph::draw(ctx, &report.graph, Some(report)).await;
    let timeline = timeline::card(ctx, report, query.before).await?;
    let branches = branches::card(ctx, report, query.branch.unwrap_or(0)).await?;
    let json = ctx.url(&format!("/api/sagas/{id}"));
    let state = html! { div.padded { @match &report.state {
        Some(state) => (values(&JsonDiff::between(None, state, VALUES_SHOWN))),
        None if report.withheld.is_some() => p.muted { "Not available." },
        None => p.error { "The stored state is not JSON." },
    } } };
    let reason = refused.as_ref().map_or("", |refused| refused.reason);
    let body = html! {
        div.heading data-live=(refresh_seconds(report)) {
            h1.key { (Printable(&saga.business_key)) }
            span #status { (status_tags(saga)) }
        }
        (facts(ctx, report))
        @if has_lost_hold {
            p.notice.bad #lost-hold role="alert" { "Your hold has been taken over. Stop any work by hand." }
        }
        @if let Some(Refused { error, .. }) = refused {
            p.notice.bad #refused data-keep role="alert" { "Nothing was done. " (Printable(&capitalize(&error.message))) "." }
        }
        (diagnosis::notices(ctx, report))
        div.columns {
            div.side {
                (card("Graph", html! {}, graph))
                (card("State", html! { a href=(json) { "JSON" } }, state))
                @if !report.hints.is_empty() {
                    (card("Hints", html! {}, html! { div.padded { (pairs(report.hints.iter().take(VALUES_SHOWN))) } }))
                }
            }
            div.story {
                @if !report.history.entries.is_empty() {
                    @if ctx.may_act() { (actions::card(ctx, report, hold_token, reason)) }
                    (branches)
                    (timeline)
                } @else if report.graph.steps.iter().any(|step| step.fork.is_some()) {
                    @let root = saga.root.as_ref().unwrap_or(id);
                    p { a href=(ctx.search_url(&Search::default().root(root.as_str()))) { "List the branches" } }
                }
            }
        }
    };
    Ok(Html(redactor.apply(page(ctx, &saga.business_key, body).0)))
}

/// The sooner the saga may change, the more often the page is updated.
fn refresh_seconds(report: &Report) -> u32 {
    match report.waiting {
        _ if report.history.entries.len() >= LONG_HISTORY => 60,
        _ if report.summary.status.is_finished() || report.withheld.is_some() => 15,
        None if report.summary.status.is_active() => 1,
        Some(Waiting::Callback { .. } | Waiting::Sleep { .. }) => 10,
        _ => 2,
    }
}

fn facts(ctx: &RequestContext, report: &Report) -> Markup {
    let saga = &report.summary;
    let link = |id: &SagaId| html! { a href=(ctx.saga_url(id)) { code { (id) } } };
    html! {
        dl.facts {
            div { dt { "Saga" } dd { (versions::link(ctx, &saga.saga, saga.version)) } }
            div { dt { "Id" } dd { code { (saga.id) } } }
            @if let Some(parent) = &report.parent { div { dt { "Branch of" } dd { (link(parent)) } } }
            @if let Some(root) = &saga.root && saga.root != report.parent {
                div { dt { "Root" } dd { (link(root)) } }
            }
            div { dt { "Started" } dd { (relative_time(ctx, saga.created_at)) } }
            div { dt { "Last change" } dd { (relative_time(ctx, saga.updated_at)) } }
            @if let Some(deadline) = report.deadline && !saga.status.is_finished() {
                div { dt { "Deadline" } dd { (relative_time(ctx, deadline)) } }
            }
            @if report.locks.iter().any(|lock| lock.held) {
                div { dt { "Holds" } dd { @for lock in &report.locks {
                    a href=(ctx.url("/locks")) { code { (Printable(&lock.name)) } } " "
                } } }
            }
            @if let Some(node) = saga.owner { div { dt { "Node" } dd { code { (node) } } } }
        }
    }
}
