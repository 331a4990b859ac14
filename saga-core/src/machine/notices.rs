//! Notices for a saga's listener. They derive from the journal, which also counts those delivered.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::queueing::Joined;
use crate::model::{Seq, notice::IssuedNotice, status::Status, time::Timestamp};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Notices {
    /// Numbered from `delivered + 1`.
    pub(super) undelivered: VecDeque<IssuedNotice>,
    delivered: u32,
    /// Whether the last owner knew of a listener. `None` until the saga has had an owner.
    has_listener: Option<bool>,
    /// Failures of the listener on the first undelivered notice.
    pub failures: u32,
    pub(super) not_before: Timestamp,
    /// The error that parked the listener.
    pub parked: Option<String>,
    /// Set while they wait for room to call the listener.
    pub queued: Option<Joined>,
}

impl Default for Notices {
    fn default() -> Self {
        Self {
            undelivered: VecDeque::new(),
            delivered: 0,
            has_listener: None,
            failures: 0,
            not_before: Timestamp::EPOCH,
            parked: None,
            queued: None,
        }
    }
}

impl Notices {
    pub fn delivered(&self) -> u32 {
        self.delivered
    }

    pub fn issued(&self) -> u32 {
        self.undelivered.back().map_or(self.delivered, |last| last.sequence)
    }

    pub fn after(&self, sequence: u32) -> impl Iterator<Item = &IssuedNotice> {
        self.undelivered.iter().skip(sequence.saturating_sub(self.delivered) as usize)
    }

    /// The notices that the last entry, `head`, issued.
    pub fn of_entry(&self, head: Seq) -> impl Iterator<Item = &IssuedNotice> {
        self.undelivered.range(self.undelivered.partition_point(|notice| notice.entry < head)..)
    }

    pub fn has_listener(&self) -> bool {
        self.has_listener.unwrap_or(true)
    }

    /// Unlike [`has_listener`](Self::has_listener), it is false until an owner has said so.
    pub fn is_listened_to(&self) -> bool {
        self.has_listener == Some(true)
    }

    pub fn all_delivered(&self) -> bool {
        !self.has_listener() || self.undelivered.is_empty()
    }

    /// When the listener may be called again, unless it is parked.
    pub fn next_delivery_at(&self) -> Option<Timestamp> {
        self.parked.is_none().then_some(self.not_before)
    }

    pub(super) fn drop_if_no_listener(&mut self) {
        if !self.has_listener() {
            self.advance_to(self.issued());
        }
    }

    pub(super) fn acknowledge(&mut self, delivered: Option<u32>) {
        self.has_listener = Some(delivered.is_some());
        self.advance_to(delivered.unwrap_or(0));
        if self.all_delivered() {
            self.queued = None;
        }
    }

    pub(super) fn advance_to(&mut self, delivered: u32) {
        while let Some(notice) =
            self.undelivered.pop_front_if(|notice| notice.sequence <= delivered)
        {
            self.delivered = notice.sequence;
            self.reset_failures();
        }
    }

    pub(super) fn reset_failures(&mut self) {
        self.failures = 0;
        self.not_before = Timestamp::EPOCH;
        self.parked = None;
    }

    /// Gives the notices of entry `head` the status that it left.
    pub(super) fn set_status(&mut self, head: Seq, status: Status) {
        let fresh = self.undelivered.iter_mut().rev().take_while(|notice| notice.entry == head);
        fresh.for_each(|notice| notice.status = status);
    }
}
