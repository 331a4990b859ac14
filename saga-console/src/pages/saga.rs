//! One saga: where it stands, how it got there, and what can be done.

use std::time::Duration;

use axum::{
    Extension, Form,
    extract::{Path, Query},
    http::HeaderMap,
    response::{Html, IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use saga_core::{Printable, SagaId, Waiting, operate::Report};
use serde::Deserialize;

use super::{
    Page, actions, branches, diagnosis, page, picture, timeline, versions,
    widgets::{card, pairs, relative_time, status_tags, values},
};
use crate::{
    action::{ActionName, ActionRequest},
    auth::cookies,
    changes::Changes,
    error::{Extracted, ExtractedBody, HttpError},
    format::sentence,
    middleware::RequestContext,
    redact::Redactor,
};

/// Keeps a hold's token in the browser that took it, for that saga's page alone.
const HOLD_COOKIE: &str = "saga_hold";
const HOLD_COOKIE_LASTS: Duration = Duration::from_secs(30 * 24 * 3600);
const VALUES_SHOWN: usize = 100;
/// A longer history is too dear to read again every few seconds.
const MAX_LIVE_ENTRIES: usize = 2000;

#[derive(Default, Deserialize)]
pub(super) struct View {
    /// The timeline ends before this journal position.
    before: Option<u32>,
    /// How many branches to skip.
    branch: Option<usize>,
}

pub(super) async fn show(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
    view: Extracted<Query<View>>,
    headers: HeaderMap,
) -> Page {
    render(&ctx, &id?.0, view?.0, &headers, None).await
}

pub(super) async fn act(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
    headers: HeaderMap,
    action: ExtractedBody<Form<ActionRequest>>,
) -> Result<Response, HttpError> {
    let (Path(id), Form(action)) = (id?, action?);
    let done = match action.perform(&ctx, &id).await {
        Ok(done) => done,
        Err(error) if error.status.is_client_error() => {
            let page = render(&ctx, &id, View::default(), &headers, Some(&error)).await?;
            return Ok((error.status, page).into_response());
        }
        Err(error) => return Err(error),
    };
    let keep = |token, lasts| ctx.cookie(HOLD_COOKIE, token, &format!("/sagas/{id}"), lasts);
    let cookie = match &done.hold_token {
        Some(token) => Some(keep(token, HOLD_COOKIE_LASTS)),
        None if matches!(action.action, ActionName::Cancel | ActionName::Dismiss) => None,
        None => Some(keep("", Duration::ZERO)),
    };
    Ok((cookie, Redirect::to(&ctx.saga_url(&id))).into_response())
}

async fn render(
    ctx: &RequestContext,
    id: &SagaId,
    view: View,
    headers: &HeaderMap,
    refused: Option<&HttpError>,
) -> Page {
    let mut report = ctx.inspector.report(id).await?;
    let redactor = Redactor::new(ctx, &mut report);
    let (report, saga) = (&report, &report.summary);
    let is_holder = report.held_by.as_deref() == Some(ctx.name());
    let hold_token = cookies(headers, HOLD_COOKIE).next().filter(|_| is_holder);
    let picture = picture::draw(ctx, &report.graph, Some(report)).await;
    let timeline = timeline::card(ctx, report, view.before).await?;
    let branches = branches::card(ctx, report, view.branch.unwrap_or(0)).await?;
    let json = ctx.url(&format!("/api/sagas/{id}"));
    let state = html! { div.padded { @match &report.state {
        Some(state) => (values(&Changes::between(None, state, VALUES_SHOWN))),
        None => p.error { "The stored state is not JSON." },
    } } };
    let body = html! {
        div.heading data-live=[refresh_seconds(report).filter(|_| refused.is_none())] {
            h1.key { (Printable(&saga.business_key)) }
            span #status { (status_tags(saga)) }
        }
        (facts(ctx, report))
        @if let Some(error) = refused {
            p.notice.bad role="alert" { "Nothing was done. " (Printable(&sentence(&error.message))) "." }
        }
        (diagnosis::notices(ctx, report))
        div.columns {
            div.side {
                (card("Graph", html! {}, picture))
                (card("State", html! { a href=(json) { "JSON" } }, state))
                @if !report.hints.is_empty() {
                    (card("Hints", html! {}, html! { div.padded { (pairs(report.hints.iter().take(VALUES_SHOWN))) } }))
                }
            }
            div.story {
                @if ctx.may_act() { (actions::card(ctx, report, hold_token)) }
                (branches)
                (timeline)
            }
        }
    };
    Ok(Html(redactor.apply(page(ctx, &saga.business_key, body).0)))
}

fn refresh_seconds(report: &Report) -> Option<u32> {
    let live = report.summary.status.is_active() && report.history.entries.len() < MAX_LIVE_ENTRIES;
    live.then_some(match report.waiting {
        None => 1,
        Some(Waiting::Branches | Waiting::Retry { .. }) => 5,
        Some(_) => 15,
    })
}

fn facts(ctx: &RequestContext, report: &Report) -> Markup {
    let saga = &report.summary;
    let relative = |id: &SagaId| html! { a href=(ctx.saga_url(id)) { code { (id) } } };
    html! {
        dl.facts {
            div { dt { "Saga" } dd { (versions::link(ctx, &saga.saga, saga.version)) } }
            div { dt { "Id" } dd { code { (saga.id) } } }
            @if let Some(parent) = &report.parent { div { dt { "Branch of" } dd { (relative(parent)) } } }
            @if let Some(root) = saga.root.as_ref().filter(|_| saga.root != report.parent) {
                div { dt { "Root" } dd { (relative(root)) } }
            }
            div { dt { "Started" } dd { (relative_time(ctx, saga.created_at)) } }
            div { dt { "Last change" } dd { (relative_time(ctx, saga.updated_at)) } }
            @if let Some(deadline) = report.deadline.filter(|_| !saga.status.is_finished()) {
                div { dt { "Deadline" } dd { (relative_time(ctx, deadline)) } }
            }
            @if let Some(node) = saga.owner { div { dt { "Node" } dd { code { (node) } } } }
        }
    }
}
