//! The faults that the kit can inject, where each applies, and what a report says about it.

use std::fmt;

use crate::{machine::instance::Task, model::graph::StepKind};

macro_rules! faults {
    ($($fault:ident $name:literal $description:literal)*) => {
        /// Something that goes wrong at one call of an executor.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Fault {$(
            #[doc = concat!("`", $name, "`: ", $description, ".")]
            $fault,
        )*}

        impl Fault {
            pub(super) const ALL: &[Self] = &[$(Self::$fault),*];

            pub(super) fn name(self) -> &'static str {
                match self {
                    $(Self::$fault => $name,)*
                }
            }

            pub(super) fn description(self) -> &'static str {
                match self {
                    $(Self::$fault => $description,)*
                }
            }
        }
    };
}

faults! {
    Fatal "fatal" "the call is refused for good, and has no effect"
    Unavailable "unavailable" "the call fails with no effect, and is tried again"
    LostReply "lost-reply" "the call takes effect, but its reply is lost, so it is tried again"
    RepeatedCall "repeated-call" "the call arrives twice with the same key"
    Crash "crash" "the call takes effect, and the process dies before the commit"
    Cancel "cancel" "the saga is cancelled during the call"
    AppliedInDoubt "applied-in-doubt" "the call takes effect, its reply is lost, and the retry is refused"
    UnappliedInDoubt "unapplied-in-doubt" "the call never arrives, the saga cannot know that, and the retry is refused"
    LateCall "late-call" "the call is held up in the network, and arrives after the saga has gone back"
    EarlyCallback "early-callback" "the callback arrives before the pause is committed"
    DoubledCallback "doubled-callback" "the callback arrives twice, with different delivery ids"
    MissingCallback "missing-callback" "the participant never acts, so no callback comes"
    LostCallback "lost-callback" "the participant acts, but its callback is lost"
    LateCallback "late-callback" "the participant acts, but its callback arrives after the saga has ended"
    Signal "signal" "a signal arrives twice during the call, with one delivery id"
    BadGateway "bad-gateway" "an HTTP request takes effect, but a gateway answers 502"
    CutReply "cut-reply" "an HTTP request takes effect, but its reply breaks off"
    Throttled "throttled" "an HTTP request has no effect, and is answered with 429 and `Retry-After`"
}

impl Fault {
    /// Whether it can happen to this method of this kind of step.
    pub(super) fn fits(self, kind: StepKind, task: Task) -> bool {
        match self {
            Self::Fatal => task == Task::Process && kind != StepKind::Retriable,
            _ if self.leaves_doubt() => {
                task == Task::Process && matches!(kind, StepKind::Command | StepKind::Pivot)
            }
            _ => !self.needs_pause() || task != Task::Confirm,
        }
    }

    pub(super) fn leaves_doubt(self) -> bool {
        matches!(self, Self::AppliedInDoubt | Self::UnappliedInDoubt | Self::LateCall)
    }

    pub(super) fn hits_request(self) -> bool {
        matches!(self, Self::BadGateway | Self::CutReply | Self::Throttled)
    }

    pub(super) fn needs_pause(self) -> bool {
        matches!(self, Self::EarlyCallback | Self::DoubledCallback) || self.withholds_callback()
    }

    pub(super) fn withholds_callback(self) -> bool {
        matches!(self, Self::MissingCallback | Self::LostCallback | Self::LateCallback)
    }

    /// The mistake that this fault most often brings out.
    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Fatal | Self::Cancel => "Does every `revert` undo all that its `process` did?",
            Self::Unavailable => "Does the step's retry policy allow another attempt?",
            Self::LostReply | Self::RepeatedCall | Self::Crash => {
                "Is the call idempotent? A participant must apply each `step.key()` once."
            }
            Self::AppliedInDoubt => {
                "What the attempt wrote to the state was lost with its reply. Does `revert` or \
                 `confirm` find the effect by its key?"
            }
            Self::UnappliedInDoubt => {
                "Is something undone that never happened? Undo by `step.forward_key()`, or declare \
                 `in_doubt = confirm`."
            }
            Self::LateCall => {
                "Does the participant refuse a key once it has undone it, or reported it as not applied?"
            }
            Self::EarlyCallback | Self::DoubledCallback => {
                "Does the step take a callback for the answer to a request that it is not?"
            }
            Self::BadGateway | Self::CutReply => {
                "Does the step return `unknown` for a 5xx and for a broken reply, as `send_for` does?"
            }
            Self::Throttled => "Does the step return `retryable` for a 429, as `send_for` does?",
            Self::Signal => {
                "Does `apply` reject the signal once a step has acted on the old value?"
            }
            Self::MissingCallback | Self::LostCallback | Self::LateCallback => {
                "On `Wake::TimedOut`, does the step ask the participant what happened?"
            }
        }
    }
}

/// Its name in a case, such as `lost-reply`.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
