//! The items of a timeline, for a saga's history and for a flow's events.

use std::ops::Range;

use maud::{Markup, html};
use saga_core::{Json, Timestamp, operate::JsonDiff};

use super::widgets::values;

const PAYLOAD_VALUES: usize = 12;
/// Where the date and the time are in a displayed [`Timestamp`], such as `2026-03-01T12:30:00.000Z`.
const DATE: Range<usize> = 0..10;
const TIME: Range<usize> = 11..23;

/// Makes the items of a timeline, with a heading wherever the day changes.
#[derive(Default)]
pub(crate) struct TimelineItems {
    day: String,
}

impl TimelineItems {
    pub fn item(&mut self, at: Timestamp, tone: &str, body: Markup) -> Markup {
        let stamp = at.to_string();
        let (date, time) = (&stamp[DATE], &stamp[TIME]);
        let is_new_day = std::mem::replace(&mut self.day, date.to_owned()) != date;
        html! {
            @if is_new_day { li.day { (date) " UTC" } }
            li.(tone) { time datetime=(stamp) { (time) } div.entry { (body) } }
        }
    }
}

/// The first values of an event or a callback, under a label.
pub(crate) fn payload(label: &str, json: &Json) -> Markup {
    let fields = values(&JsonDiff::between(None, json, PAYLOAD_VALUES));
    html! { div.change { span.label { (label) } (fields) } }
}
