//! Finds the values of secrets in text.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError};

use super::values::{MIN_CHARS, PREFIX_BYTES, SecretValues};

/// A shorter value, such as a card's code, is found only where it stands as a word of its own.
const MIN_BYTES_INSIDE_WORDS: usize = 6;

pub(crate) struct Search {
    /// How each value begins, and its whole length. They are sorted, and in the automaton's order.
    values: Vec<(String, usize)>,
    automaton: AhoCorasick,
}

impl Search {
    pub fn new(values: SecretValues) -> Result<Self, BuildError> {
        let values = Vec::from_iter(values.lengths);
        // It is built for one answer, so the kind that is cheapest to build.
        let automaton = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .ascii_case_insensitive(true)
            .build(values.iter().map(|(prefix, _)| prefix))?;
        Ok(Self { values, automaton })
    }

    /// The ranges may overlap, and are in no order.
    pub fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let whole = self.automaton.find_overlapping_iter(text).map(|found| {
            let length = self.values[found.pattern().as_usize()].1;
            found.start()..text.ceil_char_boundary(found.start() + length)
        });
        let is_apart = |range: &Range<usize>| {
            let neighbours =
                [text[..range.start].chars().next_back(), text[range.end..].chars().next()];
            !neighbours.into_iter().flatten().any(char::is_alphanumeric)
        };
        let cut = text.match_indices('…').filter_map(|(end, _)| self.cut_value(&text[..end]));
        whole
            .filter(|range| range.len() >= MIN_BYTES_INSIDE_WORDS || is_apart(range))
            .chain(cut)
            .collect()
    }

    /// The start of a value with which `text` ends, since an error is cut to a limit before it is stored.
    fn cut_value(&self, text: &str) -> Option<Range<usize>> {
        let starts = text.len().saturating_sub(PREFIX_BYTES)..=text.len().checked_sub(MIN_CHARS)?;
        let begins_value = |start: &usize| {
            let tail = text[*start..].to_ascii_lowercase();
            let next = self.values.partition_point(|(prefix, _)| *prefix < tail);
            self.values.get(next).is_some_and(|(prefix, _)| prefix.starts_with(&tail))
        };
        let start = starts.filter(|start| text.is_char_boundary(*start)).find(begins_value)?;
        Some(start..text.len())
    }
}
