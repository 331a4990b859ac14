//! Small pieces of HTML: cards, status labels, times, the table of sagas and lists of values.

use maud::{Markup, html};
use saga_core::{
    Printable, Status, Timestamp,
    operate::{
        JsonDiff, Summary,
        format::{age, relative},
    },
};

use crate::context::RequestContext;

/// The CSS class that colours a status.
pub(crate) fn tone(status: Status) -> &'static str {
    match status {
        Status::Running => "busy",
        Status::Compensating => "warn",
        Status::Succeeded => "good",
        Status::Compensated => "undone",
        Status::FailedManual => "bad",
        Status::ManualProcessing => "held",
        _ => "idle",
    }
}

pub(crate) fn pill(status: Status) -> Markup {
    html! { span.pill.(tone(status)) { (status) } }
}

/// The status, followed by a tag if the saga is waiting or flagged.
pub(crate) fn status_tags(saga: &Summary) -> Markup {
    html! {
        (pill(saga.status))
        @if saga.waiting { " " span.tag { "waiting" } }
        @if saga.flagged { " " span.tag.bad { "flagged" } }
    }
}

pub(crate) fn relative_time(ctx: &RequestContext, at: Timestamp) -> Markup {
    html! { time datetime=(at) title=(at) { (relative(at, ctx.now)) } }
}

/// Stored text that may have several lines.
pub(crate) fn lines(text: &str) -> Markup {
    html! { @for (index, line) in text.lines().enumerate() { @if index > 0 { br; } (Printable(line)) } }
}

pub(crate) fn card(title: &str, aside: Markup, body: Markup) -> Markup {
    html! { section.card { header { h2 { (title) } span.aside { (aside) } } (body) } }
}

pub(crate) fn saga_table(ctx: &RequestContext, sagas: &[Summary], empty: &str) -> Markup {
    html! {
        @if sagas.is_empty() { p.empty { (empty) } } @else {
            table.sagas {
                thead { tr {
                    th { "Business key" } th { "Status" } th { "Saga" } th { "Step" } th.number { "Age" }
                } }
                tbody { @for saga in sagas { tr {
                    td.key {
                        a href=(ctx.saga_url(&saga.id)) { (Printable(&saga.business_key)) }
                        @if saga.root.is_some() { " " span.tag { "branch" } }
                    }
                    td.status { (status_tags(saga)) }
                    td { (Printable(&saga.saga)) " " span.muted { "v" (saga.version) } }
                    td { @if let Some(step) = &saga.step { code { (Printable(step)) } } }
                    td.number.muted title=(saga.created_at) { (age(ctx.now.since(saga.created_at))) }
                } } }
            }
        }
    }
}

pub(crate) fn pairs<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> Markup {
    html! { dl.values { @for (name, value) in pairs { dt { (Printable(name)) } dd { (lines(value)) } } } }
}

/// Values by their paths. An old value is struck out before its new one.
pub(crate) fn values(diff: &JsonDiff) -> Markup {
    html! {
        dl.values {
            @for change in &diff.changes {
                dt { @if change.path.is_empty() { "value" } @else { (Printable(&change.path)) } }
                dd {
                    @if let Some(before) = &change.before { del { (Printable(before)) } " " }
                    @match (&change.before, &change.after) {
                        (Some(_), Some(after)) => ins { (Printable(after)) },
                        (None, Some(after)) => (Printable(after)),
                        (_, None) => {},
                    }
                }
            }
            @if diff.more { dt { "…" } dd.muted { "and more" } }
        }
    }
}
