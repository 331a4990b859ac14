//! What listeners are told. Notices derive from the journal, which also records how many were taken.

use std::collections::VecDeque;

use super::instance::Instance;
use crate::model::{
    Seq,
    news::{Announcement, Attention, News},
    status::Status,
    time::Timestamp,
};

#[derive(Clone)]
pub(crate) struct Notices {
    /// Numbered from `told + 1`.
    pub(super) untold: VecDeque<Announcement>,
    told: u32,
    /// Whether the last owner had a listener. Until there has been one, it may have.
    heard: bool,
    /// Failures of the listener on the first untold notice.
    pub failures: u32,
    not_before: Timestamp,
    /// The error that parked the listener.
    pub parked: Option<String>,
}

impl Default for Notices {
    fn default() -> Self {
        Self {
            untold: VecDeque::new(),
            told: 0,
            heard: true,
            failures: 0,
            not_before: Timestamp::EPOCH,
            parked: None,
        }
    }
}

impl Notices {
    pub fn told(&self) -> u32 {
        self.told
    }

    pub fn issued(&self) -> u32 {
        self.untold.back().map_or(self.told, |last| last.sequence)
    }

    pub fn after(&self, sequence: u32) -> impl Iterator<Item = &Announcement> {
        self.untold.iter().skip(sequence.saturating_sub(self.told) as usize)
    }

    /// The notices that the last entry, `head`, issued.
    pub fn of_entry(&self, head: Seq) -> impl Iterator<Item = &Announcement> {
        self.untold.range(self.untold.partition_point(|notice| notice.entry < head)..)
    }

    pub fn is_heard(&self) -> bool {
        self.heard
    }

    pub fn all_told(&self) -> bool {
        !self.heard || self.untold.is_empty()
    }

    /// When the listener may be called again, unless it is parked.
    pub fn open_from(&self) -> Option<Timestamp> {
        self.parked.is_none().then_some(self.not_before)
    }

    pub(super) fn forget_if_unheard(&mut self) {
        if !self.heard {
            self.advance_to(self.issued());
        }
    }

    pub(super) fn acknowledge(&mut self, told: Option<u32>) {
        self.heard = told.is_some();
        self.advance_to(told.unwrap_or(0));
    }

    fn advance_to(&mut self, told: u32) {
        while let Some(notice) = self.untold.pop_front_if(|notice| notice.sequence <= told) {
            self.told = notice.sequence;
            self.reopen();
        }
    }

    pub(super) fn reopen(&mut self) {
        (self.failures, self.not_before, self.parked) = (0, Timestamp::EPOCH, None);
    }

    /// Gives the notices of entry `head` the status that it left.
    pub(super) fn stamp(&mut self, head: Seq, status: Status) {
        let fresh = self.untold.iter_mut().rev().take_while(|notice| notice.entry == head);
        fresh.for_each(|notice| notice.status = status);
    }
}

impl Instance {
    pub(super) fn announce(&mut self, news: News) {
        self.notices.untold.push_back(Announcement {
            sequence: self.notices.issued() + 1,
            entry: self.head,
            at: self.updated_at,
            state: self.state,
            status: Status::Running,
            news,
        });
    }

    pub(super) fn delay_listener(
        &mut self,
        told: u32,
        error: Option<&String>,
        until: Option<Timestamp>,
    ) {
        self.notices.advance_to(told);
        self.notices.failures += u32::from(error.is_some());
        match until {
            Some(until) => self.notices.not_before = until,
            None => self.notices.parked = Some(error.cloned().unwrap_or_default()),
        }
    }

    pub(super) fn raise(&mut self, attention: Attention) {
        self.announce(News::NeedsAttention(attention));
    }
}
