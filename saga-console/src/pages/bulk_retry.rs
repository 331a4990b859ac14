//! The bulk retry page. It offers a dry run of a search first, then the retry, and shows progress.

use axum::{
    Extension, Form,
    extract::{Path, Query},
    response::Redirect,
};
use maud::{Markup, html};
use saga_core::{
    Printable,
    operate::{BulkRetryOptions, Search},
};

use super::components::{
    document::{Page, page},
    widgets::card,
};
use crate::{
    context::RequestContext,
    error::{Extracted, ExtractedBody, HttpError},
    format::{capitalize, number},
    shared::bulk_retry::{BulkRetryRequest, Progress},
};

/// How often the page is updated while a bulk retry runs.
const REFRESH_SECONDS: u32 = 1;

fn layout(ctx: &RequestContext, is_running: bool, cards: Markup) -> Page {
    let body = html! {
        div.narrow {
            div.heading data-live=[is_running.then_some(REFRESH_SECONDS)] { h1 { "Retry in bulk" } }
            (cards)
        }
    };
    Ok(page(ctx, "Retry in bulk", body))
}

/// Offers a dry run.
pub(super) async fn show(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<Search>>,
) -> Page {
    let Query(search) = search?;
    let running = ctx.bulk_retry.running();
    let dry_run = html! {
        input type="hidden" name="reason";
        div.buttons { button.primary name="dry_run" value="true" { "Dry run" } span.muted { "It changes nothing." } }
    };
    layout(
        &ctx,
        running.is_some(),
        html! {
            @if let Some(progress) = &running { (progress_card(&ctx, progress)) }
            (form(&ctx, &search, dry_run))
        },
    )
}

/// Shows one run and, after a dry run, offers to retry just what that counted.
pub(super) async fn show_one(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<String>>,
) -> Page {
    let job = ctx.bulk_retry.progress(&id?.0)?;
    let is_plan = job.dry_run && !job.running && job.error.is_none() && job.retried > 0;
    let retry = html! {
        input type="hidden" name="as_of" value=(job.as_of);
        input type="hidden" name="planned" value=(job.retried);
        label { "Reason, for the journal" input name="reason" required pattern=r".*\S.*"; }
        label { "Sagas a second" input name="per_second" type="number" min="1" value=(BulkRetryOptions::DEFAULT_PER_SECOND) required; }
        div.buttons {
            button.primary { "Retry " (number(job.retried)) " now" }
            span.muted { "Any saga that has changed since the dry run is left out." }
        }
    };
    layout(
        &ctx,
        job.running,
        html! {
            (progress_card(&ctx, &job))
            @if is_plan { (form(&ctx, &job.search, retry)) }
        },
    )
}

fn form(ctx: &RequestContext, search: &Search, fields: Markup) -> Markup {
    let form = html! {
        form.padded.stack method="post" action=(ctx.bulk_retry_url(search)) {
            (conditions(search))
            p.muted {
                "Each stopped or backing-off step, and each failing listener, is tried again with the same key. "
                "Sagas that a person holds are left alone."
            }
            (fields)
        }
    };
    let back = html! { a href=(ctx.search_url(search)) { "See the sagas" } };
    html! { @if ctx.may_act() { (card("What to retry", back, form)) } }
}

fn conditions(search: &Search) -> Markup {
    let Search {
        id_or_key, field, saga, status, step, version, older_than, newer_than, root, ..
    } = search;
    let all = [
        ("key or id", id_or_key),
        ("where", field),
        ("saga", saga),
        ("status", status),
        ("step", step),
        ("version", version),
        ("older than", older_than),
        ("newer than", newer_than),
        ("branches of", root),
    ];
    html! { p {
        @if all.iter().all(|(_, value)| value.is_empty()) { "Every saga in the store." }
        @for (name, value) in all {
            @if !value.is_empty() { span.tag { (name) " " strong { (Printable(value)) } } " " }
        }
    } }
}

fn progress_card(ctx: &RequestContext, progress: &Progress) -> Markup {
    let Progress { id, by, search, dry_run, planned, matched, retried, running, error, .. } =
        progress;
    let body = html! {
        div.padded.stack {
            (conditions(search))
            p.figure {
                strong { (number(retried)) } " of "
                @if let Some(planned) = planned { (number(planned)) " sagas " } @else { (number(matched)) " matching sagas " }
                @if *dry_run { "would be retried" } @else { "retried" }
                @if *running { " so far" } "."
            }
            @if let Some(error) = error { p.error { (Printable(&capitalize(error))) "." } }
            @if *running && ctx.may_act() {
                form #stop method="post" action=(ctx.url(&format!("/retry/{id}/stop"))) { button { "Stop" } }
            }
        }
    };
    card(if *dry_run { "Dry run" } else { "Retry" }, html! { "by " (Printable(by)) }, body)
}

pub(super) async fn start(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<Search>>,
    request: ExtractedBody<Form<BulkRetryRequest>>,
) -> Result<Redirect, HttpError> {
    let Query(search) = search?;
    let job = ctx.bulk_retry.start(&ctx.engine, ctx.caller_name(), search, request?.0).await?;
    Ok(Redirect::to(&ctx.url(&format!("/retry/{}", job.id))))
}

pub(super) async fn stop(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<String>>,
) -> Result<Redirect, HttpError> {
    let job = ctx.bulk_retry.progress(&id?.0)?;
    ctx.bulk_retry.stop(&job.id, ctx.caller_name());
    Ok(Redirect::to(&ctx.url(&format!("/retry/{}", job.id))))
}
