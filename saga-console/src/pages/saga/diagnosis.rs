//! The notices at the top of a saga's page, which say why it is held, stopped, waiting or undone.

use maud::{Markup, html};
use saga_core::{
    Failure, Happening, Printable, Status, Waiting,
    operate::{Report, Withheld, format},
};

use crate::{
    context::RequestContext,
    format::capitalize,
    pages::components::widgets::{lines, pairs},
};

pub(super) fn notices(ctx: &RequestContext, report: &Report) -> Markup {
    let saga = &report.summary;
    let step = html! { @if let Some(step) = &saga.step { " at " code { (Printable(step)) } } };
    let last_failure = report.history.entries.iter().rev().find_map(|entry| match &entry.what {
        Happening::Failed { failure, .. } => Some(failure),
        _ => None,
    });
    html! {
        @if let Some(why) = &report.withheld {
            div.notice.idle {
                h2 { @if let Withheld::Erased(_) = why { "Erased" } @else { "Encrypted" } }
                p { (lines(&why.to_string())) }
                @if report.history.entries.is_empty() && saga.step.is_some() { p { "It was last seen" (step) "." } }
            }
        }
        @if let Some(holder) = &report.held_by {
            div.notice.held {
                h2 { "Held by " (Printable(holder)) }
                p { "No step runs until the hold ends. Callbacks queue and timers wait." }
            }
        }
        @if let Some(why) = &report.pending_cancel {
            div.notice.warn {
                h2 { "It turns back as soon as " @if report.held_by.is_some() { "the hold ends" } @else { "its current step has a result" } }
                (error(why))
            }
        }
        @if let Some(why) = &report.stopped {
            div.notice.bad {
                h2 {
                    "Stopped while " @if report.failure.is_some() { "undoing " } @else { "doing " }
                    code { (Printable(why.step())) }
                }
                (error(why))
                (turned_back(report))
            }
        } @else if let Some(waiting) = report.waiting {
            @let retrying = matches!(waiting, Waiting::Retry { .. });
            div.notice.(if retrying { "warn" } else { "busy" }) {
                h2 { "Waiting" (step) " for " (format::waiting(waiting, ctx.now)) }
                @if retrying && let Some(why) = last_failure { (error(why)) }
                @if let Some(service) = report.awaited_service() {
                    p { "The service is " a href=(ctx.url("/services")) { (Printable(service)) } "." }
                }
                @for lock in &report.locks { @if let Some(other) = &lock.behind {
                    p { code { (Printable(&lock.name)) } " goes first to " a href=(ctx.saga_url(other)) { code { (other) } } "." }
                } }
                (turned_back(report))
            }
        } @else if let Some(why) = &report.failure {
            div.notice.(if saga.status == Status::Resolved { "idle" } else { "undone" }) {
                h2 {
                    @if saga.status == Status::Resolved { "Closed by a person after a failure at " }
                    @else { "Turned back at " }
                    code { (Printable(why.step())) }
                }
                (error(why))
            }
        }
        @if let Some(reason) = &report.stranded {
            div.notice.bad {
                h2 { "No live node can run it" }
                p { (lines(reason)) }
                p.muted { "Its data is intact. It goes on by itself once a node that can run it is deployed." }
            }
        }
        @if let Some(error) = &report.listener_error {
            div.notice.bad { h2 { "Its listener is parked, so the application has not heard" } p { (lines(error)) } }
        }
        @if let Some(error) = &report.store_error {
            div.notice.bad { h2 { "The database keeps failing for this saga, and its node goes on trying" } p { (lines(error)) } }
        }
        @if let Some(last) = report.unanswered.last() {
            div.notice.bad {
                h2 { "No step took a callback, and money may have moved" }
                p { (Printable(&capitalize(last))) @if report.unanswered.len() > 1 { ", and " (report.unanswered.len() - 1) " more before it" } "." }
            }
        }
        @if let Some(mismatch) = &report.mismatch {
            div.notice.bad { h2 { "Reconciliation found a mismatch" } p { (lines(mismatch)) } }
        }
    }
}

pub(super) fn error(why: &Failure) -> Markup {
    html! {
        p.cause { span.tag { (why.cause().to_string().replace('_', " ")) } " " (lines(why.message())) }
        @if !why.details().is_empty() { (pairs(why.details())) }
    }
}

fn turned_back(report: &Report) -> Markup {
    html! { @if let Some(why) = &report.failure {
        p.muted { "It turned back at " code { (Printable(why.step())) } ": " (lines(why.message())) }
    } }
}
