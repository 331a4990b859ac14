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

    pub(super) fn needs_pause(self) -> bool {
        matches!(self, Self::EarlyCallback | Self::DoubledCallback) || self.withholds_callback()
    }

    pub(super) fn withholds_callback(self) -> bool {
        matches!(self, Self::MissingCallback | Self::LostCallback)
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
            Self::MissingCallback | Self::LostCallback => {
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
