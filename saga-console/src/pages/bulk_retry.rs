//! The bulk retry page. It offers a dry run of a search first, then the retry, and shows progress.

use axum::{Extension, Form, extract::Query, response::Redirect};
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

/// How often the page reloads while a bulk retry runs.
const REFRESH_SECONDS: u32 = 1;

pub(super) async fn show(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<Search>>,
) -> Page {
    let Query(search) = search?;
    let progress = ctx.bulk_retry.progress().filter(|last| last.running || last.search == search);
    let running = progress.as_ref().is_some_and(|progress| progress.running);
    let dry_run =
        progress.as_ref().filter(|last| last.dry_run && last.error.is_none() && last.retried > 0);
    let form = html! {
        form.padded.stack method="post" action=(ctx.bulk_retry_url(&search)) {
            (conditions(&search))
            p.muted {
                "Each stopped or backing-off step, and each failing listener, is tried again with the same key. "
                "Sagas that a person holds are left alone."
            }
            @if let Some(dry_run) = dry_run {
                label { "Reason, for the journal" input name="reason" required; }
                label { "Sagas a second" input name="per_second" type="number" min="1" value=(BulkRetryOptions::DEFAULT_PER_SECOND) required; }
                div.buttons { button.primary { "Retry " (number(dry_run.retried)) " now" } }
            } @else {
                input type="hidden" name="reason";
                div.buttons { button.primary name="dry_run" value="true" { "Dry run" } span.muted { "It changes nothing." } }
            }
        }
    };
    let back = html! { a href=(ctx.search_url(&search)) { "See the sagas" } };
    let body = html! {
        div.narrow {
            div.heading data-live=[running.then_some(REFRESH_SECONDS)] { h1 { "Retry in bulk" } }
            @if let Some(progress) = &progress { (progress_card(&ctx, progress)) }
            @if ctx.may_act() && !running { (card("What to retry", back, form)) }
        }
    };
    Ok(page(&ctx, "Retry in bulk", body))
}

fn conditions(search: &Search) -> Markup {
    let Search { id_or_key, saga, status, step, version, older_than, newer_than, root, .. } =
        search;
    let all = [
        ("key or id", id_or_key),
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
    let Progress { by, search, dry_run, matched, retried, running, error } = progress;
    let body = html! {
        div.padded.stack {
            (conditions(search))
            p.figure {
                strong { (number(retried)) } " of " (number(matched)) " matching sagas "
                @if *dry_run { "would be retried" } @else { "retried" }
                @if *running { " so far" } "."
            }
            @if let Some(error) = error { p.error { (Printable(&capitalize(error))) "." } }
            @if *running && ctx.may_act() {
                form method="post" action=(ctx.url("/retry/stop")) { button { "Stop" } }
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
    ctx.bulk_retry.start(&ctx.engine, ctx.caller_name(), search.clone(), request?.0).await?;
    Ok(Redirect::to(&ctx.bulk_retry_url(&search)))
}

pub(super) async fn stop(Extension(ctx): Extension<RequestContext>) -> Redirect {
    ctx.bulk_retry.stop(ctx.caller_name());
    Redirect::to(
        &ctx.bulk_retry_url(&ctx.bulk_retry.progress().map(|last| last.search).unwrap_or_default()),
    )
}
