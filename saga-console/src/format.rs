//! Formats times, numbers and text for people to read.

use std::time::Duration;

use saga_core::{Timestamp, Waiting};

/// A duration in its two largest units, such as `3h 20m`.
pub fn age(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let two = |large: u64, unit, small: u64, rest| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{rest}"),
    };
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => two(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => two(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => two(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

/// A moment as seen from `now`: `3h 20m ago` or `in 5s`.
pub(crate) fn relative(at: Timestamp, now: Timestamp) -> String {
    match at.as_millis() - now.as_millis() {
        -999..1000 => "just now".to_owned(),
        1000.. => format!("in {}", age(at.since(now))),
        _ => format!("{} ago", age(now.since(at))),
    }
}

/// What a saga waits for, to follow the words "waiting for".
pub fn waiting(waiting: Waiting, now: Timestamp) -> String {
    match waiting {
        Waiting::Callback { until: None } => "a callback, with no time-out".to_owned(),
        Waiting::Callback { until: Some(at) } => {
            format!("a callback, with a time-out {}", relative(at, now))
        }
        Waiting::Sleep { until } => format!("a timer, due {}", relative(until, now)),
        Waiting::Retry { at } => format!("its next attempt, due {}", relative(at, now)),
        _ => "its branches".to_owned(),
    }
}

/// A whole number with commas between the thousands.
pub(crate) fn number(value: impl ToString) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// The text with a capital first letter.
pub(crate) fn capitalize(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// At most `limit` characters.
pub fn clip(text: &str, limit: usize) -> String {
    text.char_indices()
        .nth(limit)
        .map_or_else(|| text.into(), |(at, _)| format!("{}…", &text[..at]))
}
