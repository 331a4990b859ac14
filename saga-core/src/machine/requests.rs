//! What lets an operator's action apply once, and only to the saga as they saw it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::instance::Instance;
use crate::model::{Name, entry::Action, json, time::Timestamp};

/// A repeat comes within moments, so few actions can lie between.
const REMEMBERED: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Requests {
    /// How many actions there have been, with an id or without.
    count: u32,
    /// The last that had an id, each with the steps that it abandoned.
    recent: VecDeque<(String, Vec<Name>)>,
}

impl Requests {
    pub(super) fn record(&mut self, request: Option<&String>, action: &Action) {
        self.count = self.count.wrapping_add(1);
        let Some(request) = request else { return };
        self.recent.truncate(REMEMBERED - 1);
        let abandoned =
            if let Action::Resolve { abandoned } = action { &abandoned[..] } else { &[] };
        self.recent.push_front((request.clone(), abandoned.to_vec()));
    }

    /// The steps that this request abandoned, if it has been carried out.
    pub fn answer(&self, request: &str) -> Option<&[Name]> {
        self.recent.iter().find(|(known, _)| known == request).map(|(_, abandoned)| &abandoned[..])
    }
}

impl Instance {
    /// A saga that is held or stopped is not woken for its deadline, and meets it with its next entry.
    pub fn has_missed_deadline(&self, now: Timestamp) -> bool {
        self.pending_deadline().is_some_and(|deadline| deadline <= now)
    }

    /// A digest of all that a person's decision rests on. One more failed try does not change it.
    pub fn situation(&self, now: Timestamp) -> String {
        let step =
            self.visit().map(|it| (&it.step, it.number, it.task, it.in_doubt, it.key_expired));
        let reasons = [
            self.failure.is_some(),
            self.cancel.is_some(),
            self.stop.is_some(),
            self.has_missed_deadline(now),
        ];
        let news =
            (self.mailbox.received.len(), self.mailbox.unanswered.len(), self.requests.count);
        let place = (self.status(), self.graph_id, self.step_name(), step, self.state);
        let all = (&self.id, place, reasons, news, self.notices.parked.is_some());
        blake3::hash(&json::encode(&all)).to_hex()[..12].to_owned()
    }
}
