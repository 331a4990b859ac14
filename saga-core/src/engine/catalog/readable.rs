//! Whether this build can read all of a saga's data. Each error is a reason to leave it to another.

use std::fmt::Display;

use super::definition::Definition;
use crate::{
    definition::{binding::PayloadType, signal::SignalType, state::AnyState},
    model::{
        callback::{Callback, ReadAs, Receiver},
        entry::SentSignal,
        failure::clip,
        graph::StepKind,
        json,
        keys::Direction,
        loss::Reading,
        notice::{IssuedNotice, NoticeBody},
        revision,
    },
};

impl Definition {
    /// `None` for a state that is not JSON. No build can read that, so it stops the saga instead.
    pub fn read_state(&self, stored: &[u8]) -> Result<Option<AnyState>, String> {
        match (self.state.read)(stored, Reading::Whole) {
            Ok(state) => Ok(Some(state)),
            Err(_) if !json::is_valid(revision::split(stored).1) => Ok(None),
            Err(why) => Err(clip(format!("the state of `{}`: {why}", self.graph.name))),
        }
    }

    pub fn check_notice(&self, notice: &IssuedNotice, state: &[u8]) -> Result<(), String> {
        self.read_state(state)?;
        let (NoticeBody::StepProcessed(step) | NoticeBody::StepReverted(step)) = &notice.body
        else {
            return Ok(());
        };
        let check = |event| (self.state.check_event)(event, Reading::Whole);
        step.event.iter().try_for_each(check).map_err(|why| clip(why.to_string()))
    }

    /// Fails if this build would understand less of it than the one that stored it.
    pub fn check_callback(&self, callback: &Callback) -> Result<(), String> {
        let Some(ReadAs { receiver, part }) = &callback.read_as else { return Ok(()) };
        let Some(takes) = self.payload_type(receiver) else { return Ok(()) };
        let checked = match part {
            None => (takes.check)(&callback.payload, Reading::Whole),
            Some(part) if (takes.check)(part, Reading::Partial).is_ok() => {
                (takes.check)(part, Reading::Whole)
            }
            // This build may require a field that the payload has, and its receiver skipped.
            Some(_) => (takes.check)(&callback.payload, Reading::Partial),
        };
        checked.map_err(|why| clip(format!("a callback for `{}`: {why}", receiver.step)))
    }

    /// The type of the callbacks that a method takes.
    pub fn payload_type(&self, Receiver { step, direction }: &Receiver) -> Option<PayloadType> {
        let bound = &self.step(step)?.bound;
        let reverts =
            *direction == Direction::Revert && self.graph.step(step)?.kind == StepKind::Command;
        Some(if reverts { bound.revert_takes } else { bound.takes })
    }

    /// The signal's type, if this build has it and it reads all of the payload.
    pub fn signal_type(
        &self,
        SentSignal { name, payload, .. }: &SentSignal,
    ) -> Result<&SignalType, String> {
        let unreadable = |why: &dyn Display| clip(format!("the signal `{name}`: {why}"));
        let known = self.signals.iter().find(|known| *name == *known.name);
        let known = known.ok_or_else(|| unreadable(&"the saga does not declare it"))?;
        (known.check)(payload).map(|()| known).map_err(|why| unreadable(&why))
    }
}
