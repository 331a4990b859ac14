//! Formats ages, waits and long text as the console and `cargo saga` show them.
//!
//! The text is for people. Its wording may change in any release, so do not parse it.

use std::time::Duration;

use crate::{
    machine::schedule::Waiting,
    model::{
        failure::{Printable, clip},
        json::Json,
        secrets::{Redaction, SecretNames, SecretValues},
        time::Timestamp,
    },
};

/// Anybody can send a webhook, so what a refused one costs is bounded.
const MAX_SEARCHED_PAYLOAD: usize = 64 * 1024;
const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// A duration in its two largest units.
///
/// ```
/// use std::time::Duration;
///
/// assert_eq!(saga_core::operate::format::age(Duration::from_secs(12_005)), "3h 20m");
/// ```
pub fn age(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let two_units = |large: u64, large_unit, small: u64, small_unit| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    match seconds {
        0..MINUTE => format!("{seconds}s"),
        MINUTE..HOUR => two_units(seconds / MINUTE, "m", seconds % MINUTE, "s"),
        HOUR..DAY => two_units(seconds / HOUR, "h", seconds % HOUR / MINUTE, "m"),
        DAY.. => two_units(seconds / DAY, "d", seconds % DAY / HOUR, "h"),
    }
}

/// A moment as seen from `now`: `3h 20m ago`, `just now` or `in 5s`.
pub fn relative(at: Timestamp, now: Timestamp) -> String {
    let ahead = at.since(now);
    let behind = now.since(at);
    if ahead.as_secs() > 0 {
        format!("in {}", age(ahead))
    } else if behind.as_secs() > 0 {
        format!("{} ago", age(behind))
    } else {
        "just now".to_owned()
    }
}

/// What a saga waits for, to follow the words "waiting for": `a timer, due in 5s`.
pub fn waiting(waiting: Waiting, now: Timestamp) -> String {
    match waiting {
        Waiting::Callback { until: None } => "a callback, with no time-out".to_owned(),
        Waiting::Callback { until: Some(at) } => {
            format!("a callback, with a time-out {}", relative(at, now))
        }
        Waiting::Sleep { until } => format!("a timer, due {}", relative(until, now)),
        Waiting::Retry { at } => format!("its next attempt, due {}", relative(at, now)),
        Waiting::Service { since } => {
            format!("its turn at its service, {} so far", age(now.since(since)))
        }
        Waiting::Slot { since } => format!("room on a node, {} so far", age(now.since(since))),
        Waiting::Lock { since } => format!("a lock, {} so far", age(now.since(since))),
        Waiting::Branches => "its branches".to_owned(),
    }
}

/// The first `max_chars` characters of the text, followed by `…` if there were more.
pub fn truncate(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// An error's text for a log, without any value of the JSON `payload` that the error is about.
/// If that has more than 64 KiB, the text is left out.
///
/// ```
/// use saga_core::operate::format::without_values;
///
/// let logged = without_values("no account DE89 at all", br#"{"to": "DE89"}"#);
/// assert_eq!(logged, "no account [secret] at all");
/// ```
pub fn without_values(text: &str, payload: &[u8]) -> String {
    if payload.len() > MAX_SEARCHED_PAYLOAD {
        return "[not logged, since the payload is large]".to_owned();
    }
    let (mut text, mut values) = (clip(text.to_owned()), SecretValues::default());
    Json::from_slice(payload).iter().for_each(|payload| values.add_whole(payload));
    Redaction::new(SecretNames::default(), values).text(&mut text);
    Printable(&text).to_string()
}
