//! Queues notices for the listener, and delays them after it has failed.

use super::instance::Instance;
use crate::model::{
    notice::{Attention, IssuedNotice, NoticeBody},
    status::Status,
    time::Timestamp,
};

impl Instance {
    pub(super) fn notify(&mut self, body: NoticeBody) {
        self.notices.undelivered.push_back(IssuedNotice {
            sequence: self.notices.issued() + 1,
            entry: self.head,
            at: self.updated_at,
            state: self.state,
            status: Status::Running,
            body,
        });
    }

    pub(super) fn delay_listener(
        &mut self,
        delivered: u32,
        error: Option<&String>,
        until: Option<Timestamp>,
    ) {
        self.notices.advance_to(delivered);
        self.notices.failures += u32::from(error.is_some());
        match until {
            Some(until) => self.notices.not_before = until,
            None => self.notices.parked = Some(error.cloned().unwrap_or_default()),
        }
    }

    pub(super) fn queue_listener(&mut self, delivered: u32) {
        self.notices.advance_to(delivered);
        self.notices.queued = Some(self.join());
    }

    pub(super) fn raise(&mut self, attention: Attention) {
        self.notify(NoticeBody::NeedsAttention(attention));
    }
}
