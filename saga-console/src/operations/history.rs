//! Selects one page of a saga's history, and works out how each entry on it changed the state.

use std::{collections::HashMap, ops::Range};

use saga_core::{
    Error, HistoryEntry,
    operate::{Inspector, JsonDiff, Report},
};

/// One page stops reading states once it has read this many bytes.
const STATE_BUDGET: usize = 2 * 1024 * 1024;
const CHANGES_SHOWN: usize = 12;

/// The last `size` entries before journal position `before`. Entries of one position stay together.
pub(crate) fn window(entries: &[HistoryEntry], before: Option<u32>, size: usize) -> Range<usize> {
    let position = |seq: u32| entries.partition_point(|entry| entry.seq < seq);
    let end = before.map_or(entries.len(), position);
    let start = entries.get(end.saturating_sub(size)).map_or(end, |first| position(first.seq));
    start..end
}

/// How each entry in the window changed the state, by journal position.
///
/// States are read newest first until [`STATE_BUDGET`] is spent, so older entries may be missing.
pub(crate) async fn state_changes(
    inspector: &Inspector,
    report: &Report,
    window: Range<usize>,
) -> Result<HashMap<u32, JsonDiff>, Error> {
    let entries = &report.history.entries;
    let stored = |range: Range<usize>| {
        entries[range].iter().rev().filter(|entry| entry.changed_state).map(|entry| entry.seq)
    };
    // The last state before the window is read too, to compare the first one with.
    let newest_first: Vec<_> =
        stored(window.clone()).chain(stored(0..window.start).take(1)).collect();
    let states = inspector.states_within(&report.summary, &newest_first, STATE_BUDGET).await?;
    let states = Vec::from_iter(newest_first.into_iter().zip(states));
    let compare = |[(seq, after), (_, before)]: &[(u32, Option<_>); 2]| {
        Some((*seq, JsonDiff::between(before.as_ref(), after.as_ref()?, CHANGES_SHOWN)))
    };
    Ok(states.array_windows().filter_map(compare).collect())
}
