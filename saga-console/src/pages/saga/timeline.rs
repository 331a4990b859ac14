//! The timeline on a saga's page: its history, oldest first, with each step's changes to the state.

use maud::{Markup, html};
use saga_core::{
    Direction, Happening, HistoryEntry, Printable, Timestamp,
    operate::{
        ActionKind, Report,
        format::{age, truncate},
    },
};

use super::diagnosis::error;
use crate::{
    context::RequestContext,
    error::HttpError,
    format::{capitalize, number},
    operations::history::{state_changes, window},
    pages::components::{
        timeline::{TimelineItems, payload},
        widgets::{self, lines, values},
    },
};

const PAGE: usize = 100;
const MAX_EVENT_NAME: usize = 100;
const MAX_STEP_LIST: usize = 500;

pub(super) async fn card(
    ctx: &RequestContext,
    report: &Report,
    before: Option<u32>,
) -> Result<Markup, HttpError> {
    let saga = &report.summary;
    let entries = &report.history.entries;
    let window = window(entries, before, PAGE);
    let changes = state_changes(&ctx.inspector, report, window.clone()).await?;
    let ending_before = |index: usize| match entries.get(index) {
        Some(entry) => format!("{}?before={}#timeline", ctx.saga_url(&saga.id), entry.seq),
        None => format!("{}#timeline", ctx.saga_url(&saga.id)),
    };
    let mut items = TimelineItems::default();
    let mut item = |run: &[HistoryEntry]| {
        let (first, entry) = (&run[0], &run[run.len() - 1]);
        let (tone, title) = headline(entry);
        let state = ctx.url(&format!("/api/sagas/{}/states/{}", saga.id, entry.seq));
        let body = html! {
            p {
                strong { (Printable(&title)) }
                @if let Some(step) = &entry.step && names_step(&entry.what) {
                    " " code { (Printable(step)) }
                    @if entry.visit > 0 { " " span.muted { "visit " (number(entry.visit + 1)) } }
                }
                @if let Some(event) = entry.what.event() { " " span.tag { (Printable(&truncate(event.name(), MAX_EVENT_NAME))) } }
                @if run.len() > 1 { " " span.muted { "attempts " (first.attempt) " to " (entry.attempt) } }
                @else if entry.attempt > 1 && is_attempt(&entry.what) { " " span.muted { "attempt " (entry.attempt) } }
            }
            (detail(entry))
            @if entry.changed_state {
                @match changes.get(&entry.seq) {
                    Some(diff) if diff.changes.is_empty() => {},
                    Some(diff) => div.change { a.label href=(state) { "state" } (values(diff)) },
                    None => a.muted href=(state) { "State as JSON" },
                }
            }
        };
        items.item(entry.at, tone, body)
    };
    let list = html! {
        ol.timeline #timeline { @for run in entries[window.clone()].chunk_by(repeats) { (item(run)) } }
        @if window.len() < entries.len() { footer {
            @if window.start > 0 {
                a href=(ending_before(PAGE)) { "First" }
                a rel="prev" href=(ending_before(window.start)) { "Earlier" }
            }
            @if window.end < entries.len() {
                a rel="next" href=(ending_before(window.end + PAGE)) { "Later" }
                a href=(ending_before(entries.len())) { "Latest" }
            }
        } }
    };
    let count = html! {
        @if window.len() < entries.len() { (number(window.start + 1)) " to " (number(window.end)) " of " }
        (number(entries.len())) @if entries.len() == 1 { " entry" } @else { " entries" }
    };
    Ok(widgets::card("Timeline", count, list))
}

/// Whether `later` is the next attempt and failed in the same way. Such a run is shown as one item.
fn repeats(earlier: &HistoryEntry, later: &HistoryEntry) -> bool {
    let failures = (&earlier.what, &later.what);
    matches!(failures, (Happening::Failed { failure: a, .. }, Happening::Failed { failure: b, .. }) if a == b)
        && earlier.attempt + 1 == later.attempt
}

fn is_attempt(what: &Happening) -> bool {
    use Happening::{Confirmed, Failed, Paused, Processed, Reverted};
    matches!(
        what,
        Processed { .. } | Reverted { .. } | Paused { .. } | Confirmed { .. } | Failed { .. }
    )
}

fn names_step(what: &Happening) -> bool {
    is_attempt(what) || matches!(what, Happening::Recovered | Happening::Stopped { .. })
}

/// The entry's CSS class and its title.
fn headline(entry: &HistoryEntry) -> (&'static str, String) {
    let undoing = entry.direction == Direction::Revert;
    let (tone, title) = match &entry.what {
        Happening::Started => ("idle", "Started"),
        Happening::Processed { .. } => ("good", "Done"),
        Happening::Reverted { .. } => ("undone", "Undone"),
        Happening::Paused { .. } => ("busy", "Paused"),
        Happening::Confirmed { applied: true, .. } => ("good", "Confirmed as applied"),
        Happening::Confirmed { .. } => ("idle", "Confirmed as not applied"),
        Happening::Failed { retry_at, .. } => (
            if retry_at.is_some() { "warn" } else { "bad" },
            if undoing { "Undo failed" } else { "Failed" },
        ),
        Happening::Stopped { .. } => ("bad", "Stopped"),
        Happening::Callback { stale: false, .. } => ("busy", "Callback"),
        Happening::Callback { .. } => ("warn", "Stale callback"),
        Happening::SignalSent { .. } => return ("busy", capitalize(&entry.what.to_string())),
        Happening::SignalAnswered { rejected: None, .. } => {
            return ("good", capitalize(&entry.what.to_string()));
        }
        Happening::Declined { .. } => ("warn", "Left to another node"),
        Happening::ListenerFailed { retry_at: Some(_), .. } => ("warn", "Listener failed"),
        Happening::ListenerFailed { .. } => ("bad", "Listener parked"),
        Happening::Operated { action: ActionKind::Flag, .. } => ("bad", "Mismatch found"),
        Happening::Operated { action, by, .. } => {
            return (
                "held",
                format!("{} by {by}", capitalize(&action.to_string().replace('_', " "))),
            );
        }
        Happening::Branches { failures, .. } if failures.is_empty() => {
            return ("good", capitalize(&entry.what.to_string()));
        }
        other => return ("warn", capitalize(&other.to_string())),
    };
    (tone, title.to_owned())
}

fn detail(entry: &HistoryEntry) -> Markup {
    let after = |words: &str, at: &Option<Timestamp>| {
        html! { @if let Some(at) = at {
            p.muted title=(at) { (words) " after " (age(at.since(entry.at))) }
        } }
    };
    html! {
        @match &entry.what {
            Happening::Failed { failure, retry_at } => { (error(failure)) (after("Next attempt", retry_at)) },
            Happening::Paused { until, .. } => (after("Times out", until)),
            Happening::Stopped { reason: text } | Happening::Declined { reason: text } | Happening::ListenerFailed { error: text, .. } => p { (lines(text)) },
            Happening::Callback { payload: json, .. } | Happening::SignalSent { payload: json, .. } => (payload("payload", json)),
            Happening::Operated { reason, abandoned, .. } => {
                p { (lines(reason)) }
                @if !abandoned.is_empty() { p.muted { "Left in place: " (Printable(&truncate(&abandoned.join(", "), MAX_STEP_LIST))) } }
            },
            _ => {},
        }
        @if let Some(json) = entry.what.event().and_then(|event| event.payload()) { (payload("event", json)) }
    }
}
