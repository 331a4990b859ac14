//! Signals: they queue while an attempt runs, and are answered before the next one.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{
    instance::{Instance, Position},
    refusal::Refusal,
};
use crate::model::{Seq, entry::SentSignal};

/// How many signals may wait in one saga.
const MAX_QUEUED: usize = 64;
/// How many one saga takes in all, since it keeps each answer.
const MAX_ANSWERED: usize = 10_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Signals {
    queue: VecDeque<SentSignal>,
    /// By name and delivery id.
    answers: BTreeMap<String, Answer>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Answer {
    Pending,
    Applied,
    Rejected(String),
    /// The saga ended first.
    Ended,
}

/// No name has a space.
fn key(signal: &SentSignal) -> String {
    format!("{} {}", signal.name, signal.delivery)
}

impl Signals {
    /// `None` if it has not been sent.
    pub fn answer(&self, signal: &SentSignal) -> Option<&Answer> {
        self.answers.get(&key(signal))
    }

    pub fn queued(&self) -> impl Iterator<Item = &SentSignal> {
        self.queue.iter()
    }

    pub fn has_room(&self) -> bool {
        self.queue.len() < MAX_QUEUED && self.answers.len() < MAX_ANSWERED
    }

    pub(super) fn end(&mut self) {
        self.answers.extend(self.queue.drain(..).map(|signal| (key(&signal), Answer::Ended)));
    }
}

impl Instance {
    /// The signal to answer now.
    pub fn due_signal(&self) -> Option<&SentSignal> {
        self.signals.queue.front().filter(|_| !self.running && self.hold.is_none())
    }

    pub(super) fn queue_signal(&mut self, signal: &SentSignal) -> Result<(), Refusal> {
        if self.status().is_finished() {
            return Err(Refusal::Finished(self.status()));
        } else if self.signals.answers.insert(key(signal), Answer::Pending).is_some() {
            return Err(Refusal::Illegal("the signal is a duplicate"));
        }
        self.signals.queue.push_back(signal.clone());
        Ok(())
    }

    pub(super) fn answer_signal(
        &mut self,
        rejected: Option<&String>,
        rewinds_to: Option<Seq>,
    ) -> Result<(), Refusal> {
        self.due_signal().ok_or(Refusal::Illegal("no signal is due"))?;
        let answer = rejected.cloned().map_or(Answer::Applied, Answer::Rejected);
        self.signals.answers.extend(self.signals.queue.pop_front().map(|it| (key(&it), answer)));
        if let (Position::At(visit), None) = (&mut self.position, rejected) {
            visit.before = rewinds_to.unwrap_or(self.state);
            self.ask_for_locks_again();
        }
        Ok(())
    }

    pub fn visits_of(&self, step: &str) -> u32 {
        self.visits.iter().find(|(name, _)| *name == *step).map_or(0, |(_, count)| *count)
    }

    /// Whether an attempt of the step has been made.
    pub fn has_begun(&self, step: &str) -> bool {
        let is_untried = self.visit().is_some_and(|it| it.step == *step && it.is_untried());
        self.visits_of(step) > u32::from(is_untried)
    }

    /// Whether the step has succeeded, going forward.
    pub fn has_finished(&self, step: &str) -> bool {
        let is_current = self.failure.is_none() && self.visit().is_some_and(|it| it.step == *step);
        let given_up = self.unfinished_steps.iter().filter(|name| *name == step).count();
        self.visits_of(step) as usize > given_up + usize::from(is_current)
    }
}
