//! Why the rules refuse an entry.

use crate::model::{failure::Printable, ids::GraphId, status::Status};

/// Why a saga cannot make a transition. Nothing was written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The saga has ended.
    #[error("the saga has already ended as {0}")]
    Finished(Status),
    /// A pivot or a retriable is current or done.
    #[error("the saga has reached its point of no return and cannot go back")]
    PastPivot,
    /// Branches are cancelled through their root.
    #[error("this saga is a branch: cancel its root instead")]
    Branch,
    /// A node is running the saga.
    #[error("a node is running this saga: try again once it waits")]
    Running,
    /// Somebody holds the saga, and the action did not come with their token.
    #[error(
        "the saga is held by {}, and that hold's token was not given: if it is lost, take the hold over",
        Printable(.by)
    )]
    Held {
        /// Who holds it.
        by: String,
    },
    /// Somebody holds the saga, and the action is not one that ends their hold.
    #[error("the saga is held by {}: wait until that hold ends, or take it over", Printable(.by))]
    HoldInTheWay {
        /// Who holds it.
        by: String,
    },
    /// The saga is not as the operator [saw](crate::operate::Operator::seen) it.
    #[error("the saga has changed since you looked at it: look again, and then decide")]
    Changed,
    /// Part of the saga's journal is lost, so it may have done more than it shows.
    #[error("the saga's journal is damaged: take the hold, and ask its participants what was done")]
    Damaged,
    /// The action is an exit from a hold, and there is none.
    #[error("nobody holds the saga: take the hold first")]
    NotHeld,
    /// The saga is not stopped or backing off, and its listener is not parked.
    #[error("the saga has nothing to retry")]
    NothingToRetry,
    /// The saga has no mismatch and no unanswered callback, or they have been dismissed.
    #[error("the saga has no mismatch to dismiss, and no callback that no step took")]
    NothingToDismiss,
    /// The saga does not wait for a callback at the step that was named.
    #[error("{}", match .waits_at {
        Some(step) => format!("the saga waits for a callback at `{step}`, and not at that step"),
        None => "the saga waits for no callback: if one of its branches does, give that branch's id".to_owned(),
    })]
    NotWaiting {
        /// The step at which it does wait for one.
        waits_at: Option<String>,
    },
    /// The saga has turned back at a command with `in_doubt = manual`.
    #[error(
        "`{step}` may or may not have happened: take the hold and mark it applied or not applied"
    )]
    NeedsVerdict {
        /// The step in doubt.
        step: String,
    },
    /// The step's result is unknown, and its `key_lifetime` has passed.
    #[error(
        "`{step}` may have happened, and its participant may have forgotten its key: ask the participant, then take the hold and mark the step or retry it"
    )]
    KeyExpired {
        /// The step in doubt.
        step: String,
    },
    /// The step has not got its lock, which the steps after it rely on.
    #[error(
        "`{step}` has not got its lock, so the steps after it cannot run: let it wait, or turn the saga back"
    )]
    LacksLock {
        /// The current step.
        step: String,
    },
    /// The mark does not fit what the saga is doing.
    #[error("the saga is not at a step that can be marked {mark}")]
    WrongMark {
        /// The mark that was asked for.
        mark: &'static str,
    },
    /// A callback has come for the step, and a mark could contradict it.
    #[error("a callback has come for `{step}`: end the hold with retry, so that the step reads it")]
    UnreadCallback {
        /// The current step.
        step: String,
    },
    /// The step has several ways on, and none of them was named.
    #[error("say what follows `{step}`: one of [{}]", .choices.join(", "))]
    ChooseNext {
        /// The current step.
        step: String,
        /// The steps it may lead to, and `end` if it may end.
        choices: Vec<String>,
    },
    /// Branches are still running or being undone.
    #[error("the saga has unfinished branches: finish or resolve those first")]
    BranchesUnfinished,
    /// The other version lacks something that this instance relies on.
    #[error("the saga cannot move to that version: {0}")]
    Incompatible(String),
    /// The journal names a graph that is not stored.
    #[error("the graph {} is not stored", .0.0)]
    UnknownGraph(GraphId),
    /// The entry makes no sense where the saga stands.
    #[error("illegal transition: {0}")]
    Illegal(&'static str),
}
