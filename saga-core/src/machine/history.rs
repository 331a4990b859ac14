//! The timeline and the step views, which derive from the journal.

use std::{collections::HashMap, fmt};

use serde::Serialize;

use super::{
    happening::Happening,
    instance::{Instance, Task, Visit},
    operator::ActionKind,
};
use crate::model::{
    Name,
    callback::Callback,
    entry::{Action, BranchMessage, BranchProgress, Change, Declined, Entry, SentSignal, Then},
    event::StoredEvent,
    keys::Direction,
    status::{Status, StepStatus},
    time::Timestamp,
};

/// Everything that has happened to a saga. Displays as a timeline, an entry a line.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct History {
    /// What happened, oldest first.
    pub entries: Vec<HistoryEntry>,
    /// Each visit of each step, in the order they were entered.
    pub steps: Vec<StepView>,
}

/// One line of a [`History`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// Its position in the journal. Entries that only pass the saga between nodes are left out.
    pub seq: u32,
    /// When it happened.
    pub at: Timestamp,
    /// The step that the saga was at.
    pub step: Option<String>,
    /// The visit of that step, from 0.
    pub visit: u32,
    /// Whether that step was being done or undone.
    pub direction: Direction,
    /// The attempt, from 1, or 0 before the first.
    pub attempt: u32,
    /// What happened.
    pub what: Happening,
    /// Whether it stored a new state.
    pub changed_state: bool,
    /// The saga's status afterwards.
    pub status: Status,
}

/// One visit of one step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StepView {
    /// The step's stored name.
    pub step: String,
    /// The visit, from 0.
    pub visit: u32,
    /// Where it stands.
    pub status: StepStatus,
    /// Attempts of `process` and `confirm`, or of a chained step.
    pub attempts: u32,
    /// Attempts of a command's `revert`.
    pub revert_attempts: u32,
}

impl History {
    /// The events that the steps returned, as stored, oldest first.
    pub fn stored_events(&self) -> impl Iterator<Item = &StoredEvent> {
        self.entries.iter().filter_map(|entry| entry.what.event())
    }

    /// The status of the last visit of the step with this stored name.
    pub fn step_status(&self, step: &str) -> StepStatus {
        let last = self.steps.iter().rfind(|view| view.step == step);
        last.map_or(StepStatus::Pending, |view| view.status)
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.entries.iter().filter_map(|entry| entry.step.as_ref());
        let width = steps.map(String::len).max().unwrap_or(0);
        let start = self.entries.first().map_or(Timestamp::EPOCH, |first| first.at);
        self.entries.iter().try_for_each(|entry| {
            let elapsed = entry.at.since(start);
            let step = entry.step.as_deref().unwrap_or("");
            let seconds = elapsed.as_secs_f64();
            let status = entry.status;
            writeln!(f, "{seconds:>8.3}s  {status:<13}  {step:<width$}  {}", entry.what)
        })
    }
}

#[derive(Default)]
pub(crate) struct HistoryReader {
    pub history: History,
    views: HashMap<(Name, u32), usize>,
    /// The saga as the previous entry left it.
    step: Option<Name>,
    visit: Option<Visit>,
    overdue: bool,
    stale_callbacks: u32,
    signal: Option<Name>,
}

impl HistoryReader {
    pub fn read(&mut self, entry: &Entry, after: &Instance) {
        let deadline = (after.overdue && !self.overdue).then_some(Happening::DeadlinePassed);
        let asides = self.describe_callbacks(&entry.change, after);
        for what in deadline.into_iter().chain(asides).chain(self.describe(&entry.change, after)) {
            // A callback that names its step, or the news of a dropped branch, may come while the saga is at another.
            let named = match (&entry.change, &what) {
                (Change::Callback(it), Happening::Callback { .. }) => {
                    it.to.as_ref().map(|to| &to.step)
                }
                (Change::BranchMessages(messages), Happening::Branches { .. }) => {
                    messages.iter().find_map(|message| match message {
                        BranchMessage::Branch { fork, .. } => {
                            Some(&after.forks.get(*fork as usize)?.step)
                        }
                        _ => None,
                    })
                }
                _ => None,
            };
            self.history.entries.push(HistoryEntry {
                seq: after.head,
                at: entry.at,
                step: named.or(self.step.as_ref()).map(Name::to_string),
                visit: self.visit.as_ref().map_or(0, |visit| visit.number),
                direction: self.visit.as_ref().map_or(Direction::Forward, Visit::direction),
                attempt: self.visit.as_ref().map_or(0, |visit| visit.attempts),
                changed_state: entry.state && what != Happening::DeadlinePassed,
                what,
                status: after.status(),
            });
        }
        let attempted = matches!(
            entry.change,
            Change::Done { .. } | Change::Failed { .. } | Change::Recovered { .. }
        );
        if let Some(visit) = self.visit.take().filter(|visit| attempted && visit.attempts > 0) {
            let view = self.view(&visit.step, visit.number);
            let reverts = visit.task == Task::Revert && !visit.kind.is_chained();
            *if reverts { &mut view.revert_attempts } else { &mut view.attempts } += 1;
        }
        for (step, visit, status) in &after.closed {
            self.view(step, *visit).status = *status;
        }
        if let Some(visit) = after.visit() {
            self.view(&visit.step, visit.number).status = open_status(visit, after);
        }
        self.step = after.step_name().cloned();
        self.visit = after.visit().cloned();
        self.overdue = after.overdue;
        self.stale_callbacks = after.mailbox.stale;
        self.signal = after.signals.queued().next().map(|signal| signal.name.clone());
    }

    /// The callbacks that the entry stored, each after the person who sent it.
    fn describe_callbacks(&self, change: &Change, after: &Instance) -> Vec<Happening> {
        let mut callbacks = Vec::new();
        match change {
            Change::Callback(callback) => callbacks.push(callback),
            Change::BranchMessages(messages) => {
                callbacks.extend(messages.iter().filter_map(|message| match message {
                    BranchMessage::Callback(callback) => Some(callback),
                    _ => None,
                }))
            }
            _ => {}
        }
        let mut told = Vec::new();
        for callback in callbacks {
            let Callback { delivery, payload, sent_by, .. } = (**callback).clone();
            let (action, abandoned) = (ActionKind::Resume, Vec::new());
            told.extend(sent_by.map(|(by, reason)| Happening::Operated {
                action,
                by,
                reason,
                abandoned,
            }));
            let stale = after.mailbox.stale > self.stale_callbacks;
            told.push(Happening::Callback { delivery, payload, stale });
        }
        told
    }

    fn view(&mut self, step: &Name, visit: u32) -> &mut StepView {
        let steps = &mut self.history.steps;
        let index = *self.views.entry((step.clone(), visit)).or_insert_with(|| {
            let step = step.to_string();
            let status = StepStatus::Pending;
            steps.push(StepView { step, visit, status, attempts: 0, revert_attempts: 0 });
            steps.len() - 1
        });
        &mut steps[index]
    }

    fn describe(&self, change: &Change, after: &Instance) -> Option<Happening> {
        Some(match change.clone() {
            Change::Started(_) => Happening::Started,
            Change::Custody | Change::Yielded { .. } | Change::Restated { .. } => return None,
            Change::Declined(Declined::NoListener) => return None,
            Change::Declined(Declined::Unreadable(reason)) => Happening::Declined { reason },
            Change::Declined(Declined::NoKey) | Change::KeyMissing { .. } => {
                Happening::Declined { reason: "this one lacks the saga's key".to_owned() }
            }
            Change::Recovered { .. } => Happening::Recovered,
            Change::Done { event, then, .. } => match (self.visit.as_ref()?.task, then) {
                (_, Then::Pause { until } | Then::PauseThenComplete { until }) => {
                    Happening::Paused { event, until }
                }
                (Task::Process, _) => Happening::Processed { event },
                (Task::Revert, _) => Happening::Reverted { event },
                (Task::Confirm, then) => {
                    Happening::Confirmed { event, applied: then != Then::NotApplied }
                }
            },
            Change::Failed { failure, retry_at, .. } => Happening::Failed { failure, retry_at },
            Change::Stopped { reason } | Change::Unreadable { reason } => {
                Happening::Stopped { reason }
            }
            Change::KeyExpired => Happening::KeyExpired,
            Change::LockRequested { granted: false, .. } => Happening::LockAwaited,
            Change::LockRequested { .. } | Change::LockGranted => Happening::LockTaken,
            Change::Callback(_) | Change::SpareState | Change::ListenerQueued { .. } => {
                return None;
            }
            Change::SignalSent(signal) => {
                let SentSignal { name, delivery, payload } = *signal;
                Happening::SignalSent { signal: name.to_string(), delivery, payload }
            }
            Change::SignalAnswered { rejected, .. } => {
                Happening::SignalAnswered { signal: self.signal.as_ref()?.to_string(), rejected }
            }
            Change::CallbackRejected { reason } => Happening::CallbackRejected { reason },
            Change::BranchMessages(messages) => return describe_branch_messages(messages),
            Change::ListenerDelayed { error, until, .. } => {
                Happening::ListenerFailed { error: error?, retry_at: until }
            }
            Change::Operated { by, reason, action, .. } => {
                let abandoned = match &action {
                    Action::Resolve { abandoned } => {
                        abandoned.iter().map(Name::to_string).collect()
                    }
                    _ => Vec::new(),
                };
                Happening::Operated { action: action.kind(), by, reason, abandoned }
            }
            Change::Migrated { .. } => Happening::Migrated { version: after.graph.version },
        })
    }
}

fn describe_branch_messages(messages: Vec<BranchMessage>) -> Option<Happening> {
    if messages.iter().all(|message| matches!(message, BranchMessage::Callback(_)))
        && !messages.is_empty()
    {
        return None;
    }
    let mut succeeded = 0;
    let mut closed = 0;
    let mut failures = Vec::new();
    for message in messages {
        match message {
            BranchMessage::Undo(_) => return Some(Happening::UndoRequested),
            BranchMessage::RootEnded => return None,
            BranchMessage::Callback(_) => {}
            BranchMessage::Branch { progress, .. } => match progress {
                BranchProgress::Running => {}
                BranchProgress::Succeeded { .. } => succeeded += 1,
                BranchProgress::Resolved => closed += 1,
                BranchProgress::Failing(why) | BranchProgress::OwnStepsUndone(why) => {
                    failures.push(*why);
                }
                BranchProgress::Undone(why) => {
                    closed += 1;
                    failures.push(*why);
                }
            },
        }
    }
    failures.dedup();
    Some(Happening::Branches { succeeded, closed, failures })
}

fn open_status(visit: &Visit, saga: &Instance) -> StepStatus {
    match (saga.failure.is_some(), saga.stop.is_some()) {
        (true, true) => StepStatus::CompensationFailed,
        (true, false) => StepStatus::Compensating,
        (false, true) => StepStatus::FailedFinal,
        _ if saga.running => StepStatus::Executing,
        _ if visit.last_failure.is_some() => StepStatus::FailedRetryable,
        _ if visit.paused_itself() => StepStatus::Executing,
        _ => StepStatus::Pending,
    }
}
