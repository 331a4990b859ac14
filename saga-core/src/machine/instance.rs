//! One saga, as its journal leaves it. A checkpoint stores these types as JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    fork::{Fork, Lineage},
    locks::Locks,
    mailbox::Mailbox,
    notices::Notices,
    queueing::QueuedAttempt,
    refusal::Refusal,
    requests::Requests,
    signals::Signals,
};
use crate::model::{
    Name, Seq,
    callback::Receiver,
    entry::{BranchMessage, Declined, Start},
    failure::{Details, Failure},
    graph::{Graph, GraphStep, StepKind},
    ids::{GraphId, NodeId, SagaId},
    keys::Direction,
    rules::Rules,
    status::{Status, StepStatus},
    time::Timestamp,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Instance {
    pub id: SagaId,
    pub start: Start,
    #[serde(skip, default = "Graph::placeholder")]
    pub graph: Arc<Graph>,
    pub graph_id: GraphId,
    pub rules: Rules,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub head: Seq,
    /// The entry that holds the last committed state.
    pub state: Seq,
    pub position: Position,
    /// What has been done and not undone, oldest first. Past a pivot it is never undone.
    pub effects: Vec<Effect>,
    /// How often each step has been entered.
    pub visits: Vec<(Name, u32)>,
    /// `visits` as it was when the saga left the first rules.
    pub visits_under_first_rules: Vec<(Name, u32)>,
    /// Steps entered going forward or, going back, in the current command's chains.
    pub steps_taken: u32,
    pub past_pivot: bool,
    /// Set once the saga has turned back.
    pub failure: Option<Failure>,
    /// The step of each forward visit that was given up: by turning back, by a resolve, or as best
    /// effort.
    pub unfinished_steps: Vec<Name>,
    pub hints: Details,
    /// A reason to turn back that has not taken effect yet.
    pub cancel: Option<Failure>,
    pub overdue: bool,
    /// Why the saga needs a person.
    pub stop: Option<Failure>,
    pub hold: Option<Hold>,
    /// What reconciliations have found, oldest first.
    pub mismatches: Vec<String>,
    /// How many of those a person has dismissed.
    pub dismissed: usize,
    pub requests: Requests,
    pub owner: Option<NodeId>,
    /// Why the last entry left the saga to another node, if it did.
    pub declined: Option<Declined>,
    /// An attempt was announced and has no result yet.
    pub running: bool,
    /// Crashes since an attempt last had a result.
    pub recoveries: u32,
    pub queued: Option<Box<QueuedAttempt>>,
    pub locks: Option<Box<Locks>>,
    pub mailbox: Mailbox,
    pub signals: Signals,
    /// The terms of its indexed values, sorted.
    pub indexed: Vec<Name>,
    /// The term of each correlation id, with the token that it stands for.
    pub correlations: Vec<(Name, Uuid)>,
    pub forks: Vec<Fork>,
    pub lineage: Lineage,
    pub notices: Notices,
    /// The messages that the last entry sends.
    #[serde(skip)]
    pub outgoing: Vec<(SagaId, BranchMessage)>,
    /// The visits that the last entry closed.
    #[serde(skip)]
    pub closed: Vec<(Name, u32, StepStatus)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Position {
    At(Box<Visit>),
    /// Waiting for the branches of a fork, as its `wait` says.
    Joining(usize),
    /// Waiting for the branches of a fork to be undone.
    Unforking(usize),
    Ended(Status),
}

/// Which method of its executor a visit runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Task {
    Process,
    Confirm,
    Revert,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Visit {
    pub step: Name,
    pub kind: StepKind,
    pub number: u32,
    pub task: Task,
    /// The entry that holds the state from before this step.
    pub before: Seq,
    /// The rules that it was entered under.
    pub rules: Rules,
    pub attempts: u32,
    /// When the last attempt was announced.
    pub attempted_at: Timestamp,
    pub failures: u32,
    /// When the first of those failures began, moved on by the time that was spent in queues.
    pub failing_since: Option<Timestamp>,
    pub last_failure: Option<Failure>,
    pub last_unknown: bool,
    pub in_doubt: bool,
    /// When the first attempt began that may have left the key with the participant.
    pub key_sent_at: Option<Timestamp>,
    /// A person has been told that the participant may have forgotten the key.
    pub key_expired: bool,
    /// The step takes locks, and does not have them yet.
    pub lacks_locks: bool,
    /// It succeeded, but its result could not be stored.
    pub applied: bool,
    /// A person has finished it, in place of an attempt.
    pub is_marked: bool,
    /// The failure that stands if a pivot's `confirm` says "not applied".
    pub gave_up: Option<Failure>,
    pub not_before: Option<Timestamp>,
    pub sleeping: bool,
    pub pause: Option<Pause>,
    /// The token of the step that paused into this one, whose callbacks it takes too.
    pub inherited: Option<Uuid>,
    pub woke: Woke,
    /// The fork that this step joins.
    pub joins: Option<usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub until: Option<Timestamp>,
    pub kind: PauseKind,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PauseKind {
    /// The step paused itself, and runs again.
    Own,
    /// Its predecessor paused, and it has not run yet.
    Inherited,
    /// A callback completes the chain, and a time-out runs the step again.
    Completing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Woke {
    First,
    Resumed,
    TimedOut,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Effect {
    Step(Applied),
    Fork(usize),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Applied {
    pub step: Name,
    pub visit: u32,
    pub state: Seq,
    pub in_doubt: bool,
    /// It happened, but what it wrote to the state is missing.
    pub lacks_result: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub by: String,
    pub token: String,
}

impl Visit {
    pub fn new(
        step: Name,
        kind: StepKind,
        number: u32,
        task: Task,
        before: Seq,
        rules: Rules,
    ) -> Self {
        Self {
            step,
            kind,
            number,
            task,
            before,
            rules,
            attempts: 0,
            attempted_at: Timestamp::EPOCH,
            failures: 0,
            failing_since: None,
            last_failure: None,
            last_unknown: false,
            in_doubt: false,
            key_sent_at: None,
            key_expired: false,
            lacks_locks: false,
            applied: false,
            is_marked: false,
            gave_up: None,
            not_before: None,
            sleeping: false,
            pause: None,
            inherited: None,
            woke: Woke::First,
            joins: None,
        }
    }

    pub fn direction(&self) -> Direction {
        if self.task == Task::Revert { Direction::Revert } else { Direction::Forward }
    }

    pub fn receiver(&self) -> Receiver {
        Receiver { step: self.step.clone(), direction: self.direction() }
    }

    pub fn paused_itself(&self) -> bool {
        self.pause.is_some_and(|pause| pause.kind != PauseKind::Inherited)
    }

    pub fn may_have_happened(&self) -> bool {
        self.in_doubt || self.paused_itself()
    }

    /// Whether it goes forward, and has had no attempt.
    pub(super) fn is_untried(&self) -> bool {
        let is_fresh = self.attempts == 0 && self.last_failure.is_none();
        self.task == Task::Process && is_fresh && !self.may_have_happened()
    }

    /// The last attempt may have had its effect.
    pub(super) fn doubt_last_attempt(&mut self) {
        self.in_doubt = true;
        self.key_sent_at.get_or_insert(self.attempted_at);
    }

    pub fn reset_budget(&mut self) {
        self.failures = 0;
        self.failing_since = None;
        self.not_before = None;
        self.sleeping = false;
    }
}

impl Instance {
    pub fn status(&self) -> Status {
        match self.position {
            Position::Ended(status) => status,
            _ if self.hold.is_some() => Status::ManualProcessing,
            _ if self.stop.is_some() => Status::FailedManual,
            _ if self.failure.is_some() => Status::Compensating,
            _ => Status::Running,
        }
    }

    pub fn visit(&self) -> Option<&Visit> {
        match &self.position {
            Position::At(visit) => Some(visit),
            _ => None,
        }
    }

    pub(super) fn current(&self) -> Result<&Visit, Refusal> {
        self.visit().ok_or(Refusal::Illegal("the saga is not at a step"))
    }

    pub(super) fn current_mut(&mut self) -> Result<&mut Visit, Refusal> {
        match &mut self.position {
            Position::At(visit) => Ok(visit),
            _ => Err(Refusal::Illegal("the saga is not at a step")),
        }
    }

    /// The step that the saga is at, or whose branches it waits for.
    pub fn step_name(&self) -> Option<&Name> {
        match &self.position {
            Position::At(visit) => Some(&visit.step),
            Position::Joining(fork) | Position::Unforking(fork) => Some(&self.forks[*fork].step),
            Position::Ended(_) => None,
        }
    }

    pub(super) fn declared(&self, step: &str) -> Result<&GraphStep, Refusal> {
        self.graph.step(step).ok_or(Refusal::Illegal("the step is not in the graph"))
    }

    /// The command that is being undone.
    pub fn undoing(&self) -> Option<&Applied> {
        match self.effects.last() {
            Some(Effect::Step(applied)) if self.failure.is_some() => Some(applied),
            _ => None,
        }
    }

    pub fn cannot_go_back(&self) -> bool {
        self.past_pivot || self.visit().is_some_and(|visit| visit.kind.is_irreversible())
    }

    /// Whether the current step is a pivot that has had no effect, and that nothing else has a claim on.
    pub(super) fn can_skip_pivot(&self) -> bool {
        let is_untouched = |visit: &Visit| {
            visit.kind == StepKind::Pivot
                && visit.task == Task::Process
                && !visit.may_have_happened()
        };
        let is_free = !self.running && self.hold.is_none() && self.stop.is_none();
        is_free
            && !self.past_pivot
            && !self.mailbox.has_unseen()
            && self.visit().is_some_and(is_untouched)
    }

    /// Why the saga needs a person or, failing that, why it turned back.
    pub fn stop_or_failure(&self) -> Option<&Failure> {
        self.stop.as_ref().or(self.failure.as_ref())
    }

    /// Whether it needs a person, whatever its status.
    pub fn is_flagged(&self) -> bool {
        self.notices.parked.is_some()
            || self.mismatch().is_some()
            || !self.mailbox.unanswered.is_empty()
    }

    pub(super) fn give_up_step(&mut self) {
        if self.failure.is_none() {
            self.unfinished_steps.extend(self.visit().map(|visit| visit.step.clone()));
        }
    }

    pub(super) fn close_visit(&mut self, status: StepStatus) {
        if let Position::At(visit) = &self.position {
            self.closed.push((visit.step.clone(), visit.number, status));
        }
    }
}
