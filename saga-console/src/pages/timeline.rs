//! A saga's history, oldest first, with what each step did to the state.

use maud::{Markup, html};
use saga_core::{
    Direction, Happening, HistoryEntry, Json, Printable, Timestamp,
    operate::{ActionKind, Report},
};

use super::{
    diagnosis::error,
    widgets::{self, lines, values},
};
use crate::{
    changes::Changes,
    error::HttpError,
    format::{age, clip, number, sentence},
    history::{state_changes, window},
    middleware::RequestContext,
};

const PAGE: usize = 100;
const PAYLOAD_VALUES: usize = 12;

pub(super) async fn card(
    ctx: &RequestContext,
    report: &Report,
    before: Option<u32>,
) -> Result<Markup, HttpError> {
    let (saga, entries) = (&report.summary, &report.history.entries);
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
                @if let Some(step) = entry.step.as_ref().filter(|_| names_step(&entry.what)) {
                    " " code { (Printable(step)) }
                    @if entry.visit > 0 { " " span.muted { "visit " (number(entry.visit + 1)) } }
                }
                @if let Some(event) = entry.what.event() { " " span.tag { (Printable(&clip(event.name(), 100))) } }
                @if run.len() > 1 { " " span.muted { "attempts " (first.attempt) " to " (entry.attempt) } }
                @else if entry.attempt > 1 && is_attempt(&entry.what) { " " span.muted { "attempt " (entry.attempt) } }
            }
            (detail(entry))
            @match changes.get(&entry.seq).filter(|_| entry.changed_state) {
                Some(changes) if changes.listed.is_empty() => {},
                Some(changes) => div.change { a.label href=(state) { "state" } (values(changes)) },
                None if entry.changed_state => a.muted href=(state) { "State as JSON" },
                None => {},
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

/// Makes the items of a timeline, with a heading wherever the day changes.
#[derive(Default)]
pub(super) struct TimelineItems {
    day: String,
}

impl TimelineItems {
    pub fn item(&mut self, at: Timestamp, tone: &str, body: Markup) -> Markup {
        let stamp = at.to_string();
        let (date, time) = (&stamp[..10], &stamp[11..23]);
        let is_new_day = std::mem::replace(&mut self.day, date.to_owned()) != date;
        html! {
            @if is_new_day { li.day { (date) " UTC" } }
            li.(tone) { time datetime=(stamp) { (time) } div.entry { (body) } }
        }
    }
}

pub(super) fn payload(label: &str, json: &Json) -> Markup {
    let fields = values(&Changes::between(None, json, PAYLOAD_VALUES));
    html! { div.change { span.label { (label) } (fields) } }
}

/// Attempts that fail in the same way are shown once.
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
        Happening::ListenerFailed { retry_at: Some(_), .. } => ("warn", "Listener failed"),
        Happening::ListenerFailed { .. } => ("bad", "Listener parked"),
        Happening::Operated { action: ActionKind::Flag, .. } => ("bad", "Mismatch found"),
        Happening::Operated { action, by, .. } => {
            return (
                "held",
                format!("{} by {by}", sentence(&action.to_string().replace('_', " "))),
            );
        }
        Happening::Branches { failures, .. } if failures.is_empty() => {
            return ("good", sentence(&entry.what.to_string()));
        }
        other => return ("warn", sentence(&other.to_string())),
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
            Happening::Stopped { reason: text } | Happening::ListenerFailed { error: text, .. } => p { (lines(text)) },
            Happening::Callback { payload: json, .. } => (payload("payload", json)),
            Happening::Operated { reason, abandoned, .. } => {
                p { (lines(reason)) }
                @if !abandoned.is_empty() { p.muted { "Left in place: " (Printable(&clip(&abandoned.join(", "), 500))) } }
            },
            _ => {},
        }
        @if let Some(json) = entry.what.event().and_then(|event| event.payload()) { (payload("event", json)) }
    }
}
