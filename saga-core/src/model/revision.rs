//! How a stored state says which revision of its type wrote it: `#2 ` goes before its JSON.
//!
//! The first revision has no mark.

use super::json::Json;

/// No JSON begins with it.
const MARK: &str = "#";

pub(crate) fn mark(revision: u32, stored: &mut Vec<u8>) {
    if revision > 1 {
        for part in [MARK, itoa::Buffer::new().format(revision), " "] {
            stored.extend_from_slice(part.as_bytes());
        }
    }
}

/// The revision, and the JSON. A damaged mark stays in front of that, which then does not parse.
pub(crate) fn split(stored: &[u8]) -> (u32, &[u8]) {
    let marked = || {
        let mut parts = stored.strip_prefix(MARK.as_bytes())?.splitn(2, |byte| *byte == b' ');
        Some((str::from_utf8(parts.next()?).ok()?.parse().ok()?, parts.next()?))
    };
    marked().unwrap_or((1, stored))
}

/// `None` if the state is damaged.
pub(crate) fn json_of(stored: &[u8]) -> Option<Json> {
    Json::from_slice(split(stored).1).ok()
}
