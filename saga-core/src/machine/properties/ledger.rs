//! What one saga's participants have seen, and so what the rules say must come next.
//!
//! It is fed what executors and people did. It never reads the machine.

use std::{collections::VecDeque, sync::Arc};

use uuid::Uuid;

use super::forks::Fork;
use crate::{
    machine::instance::{Task, Woke},
    model::{
        Seq,
        entry::Then,
        failure::{Cause, Details},
        graph::{END, Graph, GraphStep, InDoubt, StepKind},
        time::Timestamp,
    },
};

/// One visit of a step, in one direction.
#[derive(Clone)]
pub struct Call {
    /// Tells forward visits apart. An undo has the id of the visit that it undoes.
    pub id: u32,
    pub step: GraphStep,
    pub task: Task,
    /// Known once an attempt has shown it.
    pub key: Option<Uuid>,
    /// The key of the step that paused into this one.
    pub inherited: Option<Uuid>,
    /// While paused, the time-out if there is one.
    pub pause: Option<Option<Timestamp>>,
    pub not_before: Option<Timestamp>,
    pub woke: Woke,
    pub state_before: Seq,
    paused_itself: bool,
    /// An attempt may have happened without the saga hearing of it.
    pub unknown: bool,
    succeeded: bool,
}

/// What the saga must deal with if it turns back.
#[derive(Clone)]
pub enum Debt {
    Command {
        call: Box<Call>,
        in_doubt: bool,
        state: Seq,
    },
    /// The saga's fork with this number.
    Fork(usize),
}

pub struct Letter {
    pub delivery: String,
    pub key: Uuid,
    pub delivered: bool,
}

/// What the entry that is being committed must cause.
#[derive(Debug, Default, PartialEq)]
pub struct Consequences {
    pub turns_back: bool,
    pub stops: bool,
    pub overdue: bool,
    pub stale: bool,
    pub processed: Option<String>,
    pub reverted: Option<String>,
}

pub struct Ledger {
    pub graph: Arc<Graph>,
    /// `None` while it waits for branches, and at the end.
    pub call: Option<Call>,
    /// The step after the branches that it waits for.
    pub join: Option<String>,
    pub debts: Vec<Debt>,
    pub forks: Vec<Fork>,
    /// A person has closed it.
    pub is_resolved: bool,
    /// The truth, which the saga may not know: the visits whose effects are in place.
    pub applied: Vec<Call>,
    /// Accepted callbacks that nobody has answered or reported.
    pub inbox: VecDeque<Letter>,
    pub going_back: bool,
    /// A cancel, a deadline or a relative wants it to turn back.
    pub asked_back: bool,
    pub past_pivot: bool,
    pub state: Seq,
    pub hints: Details,
    pub must: Consequences,
    visits: u32,
}

impl Call {
    fn is_in_doubt(&self) -> bool {
        self.unknown || self.paused_itself
    }

    pub fn takes(&self, key: Uuid) -> bool {
        self.task != Task::Confirm && [self.key, self.inherited].contains(&Some(key))
    }
}

impl Ledger {
    pub fn new(graph: Arc<Graph>) -> Self {
        let start = graph.start.clone();
        let mut ledger = Self {
            graph,
            call: None,
            join: None,
            debts: Vec::new(),
            forks: Vec::new(),
            is_resolved: false,
            applied: Vec::new(),
            inbox: VecDeque::new(),
            going_back: false,
            asked_back: false,
            past_pivot: false,
            state: 0,
            hints: Details::new(),
            must: Consequences::default(),
            visits: 0,
        };
        ledger.visit(&start);
        ledger
    }

    pub fn current(&mut self) -> &mut Call {
        self.call.as_mut().expect("a step ran where none may")
    }

    pub fn cannot_go_back(&self) -> bool {
        self.past_pivot || self.call.as_ref().is_some_and(|call| call.step.kind.is_irreversible())
    }

    pub fn owes_a_delivery(&self) -> bool {
        self.inbox.iter().any(|letter| !letter.delivered)
    }

    pub fn is_applied(&self, id: u32) -> bool {
        self.applied.iter().any(|call| call.id == id)
    }

    /// The current forward call takes effect.
    pub fn apply(&mut self) {
        let call = self.current().clone();
        if !matches!(call.step.kind, StepKind::Query | StepKind::BestEffort)
            && !self.is_applied(call.id)
        {
            self.applied.push(call);
        }
    }

    /// The effect of the current call, or of the one that it undoes, is gone.
    pub fn unapply(&mut self) {
        let id = self.current().id;
        self.applied.retain(|call| call.id != id);
    }

    pub fn ask_back(&mut self) {
        self.asked_back |= !self.going_back && !self.cannot_go_back();
    }

    fn expect(&mut self, id: u32, step: &str, task: Task) -> &mut Call {
        self.call.insert(Call {
            id,
            step: self.graph.step(step).unwrap().clone(),
            task,
            key: None,
            inherited: None,
            pause: None,
            not_before: None,
            woke: Woke::First,
            state_before: self.state,
            paused_itself: false,
            unknown: false,
            succeeded: false,
        })
    }

    fn visit(&mut self, step: &str) -> &mut Call {
        self.visits += 1;
        self.expect(self.visits, step, if self.going_back { Task::Revert } else { Task::Process })
    }

    /// An attempt, or a person, took a way out.
    pub fn succeed(&mut self, then: &Then) {
        let call = self.current().clone();
        if call.woke == Woke::Resumed {
            self.inbox.pop_front();
        }
        let body = if call.task == Task::Revert {
            &mut self.must.reverted
        } else {
            &mut self.must.processed
        };
        *body = (*then != Then::NotApplied).then(|| call.step.name.clone());
        match then {
            Then::Pause { until } | Then::PauseThenComplete { until } => {
                let call = self.current();
                call.pause = Some(*until);
                call.paused_itself = true;
                call.woke = Woke::First;
            }
            Then::NotApplied if call.step.kind == StepKind::BestEffort => self.give_up(),
            Then::NotApplied if self.going_back => self.settle_debt(),
            Then::NotApplied => (self.call, self.must.turns_back) = (None, true),
            Then::Applied => {
                if let Some(Debt::Command { in_doubt, state, .. }) = self.debts.last_mut() {
                    *in_doubt = false;
                    *state = self.state;
                }
                self.undo_newest();
            }
            Then::Complete if self.going_back => self.finish_undo_stage(&call.step),
            _ => self.move_on(call, then),
        }
    }

    fn move_on(&mut self, call: Call, then: &Then) {
        self.past_pivot |= call.step.kind.is_irreversible();
        match then {
            Then::Next(next) => drop(self.visit(next)),
            Then::Sleep { next, until } => self.visit(next).not_before = Some(*until),
            Then::PauseThen { next, until } => {
                let next = self.visit(next);
                next.pause = Some(*until);
                next.inherited = call.key;
            }
            Then::Fork { .. } => {
                self.call = None;
                self.join = call.step.fork.clone().map(|fork| fork.join);
            }
            _ => self.call = None,
        }
        if call.step.kind == StepKind::Command {
            self.debts.push(Debt::Command {
                call: call.into(),
                in_doubt: false,
                state: self.state,
            });
        }
    }

    pub fn fail(&mut self, cause: Cause, retry_at: Option<Timestamp>) {
        let late_callback = self.owes_a_delivery();
        let call = self.current();
        let woke = std::mem::replace(&mut call.woke, Woke::First);
        call.not_before = retry_at;
        call.unknown |= !matches!(cause, Cause::Fatal | Cause::Retryable);
        call.succeeded |= cause == Cause::Unstorable;
        if (woke, cause) == (Woke::Resumed, Cause::Fatal) {
            call.pause = None;
            call.paused_itself = false;
            self.inbox.pop_front();
        } else if woke == Woke::Resumed {
            self.inbox[0].delivered = true;
        }
        match cause {
            Cause::Manual | Cause::Unstorable => self.must.stops = true,
            Cause::Panicked => self.give_up(),
            _ if retry_at.is_some() || (woke == Woke::TimedOut && late_callback) => {}
            _ => self.give_up(),
        }
    }

    fn give_up(&mut self) {
        let call = self.current();
        match (call.task, call.step.kind, call.is_in_doubt()) {
            (Task::Process, StepKind::Query | StepKind::Command, _)
            | (Task::Process, StepKind::Pivot, false) => self.must.turns_back = true,
            (Task::Process, StepKind::BestEffort, _) => {
                let call = call.clone();
                let then =
                    call.step.next.first().map_or(Then::Complete, |to| Then::Next(to.into()));
                self.move_on(call, &then);
            }
            (Task::Process, StepKind::Pivot, true)
                if call.step.in_doubt == Some(InDoubt::Confirm) =>
            {
                call.task = Task::Confirm;
                call.pause = None;
            }
            _ => self.must.stops = true,
        }
    }

    pub fn turn_back(&mut self) {
        if let Some(call) = self.call.take()
            && call.step.kind == StepKind::Command
            && call.is_in_doubt()
        {
            // `confirm` also fetches a result that could not be stored.
            let in_doubt = !call.succeeded || call.step.in_doubt == Some(InDoubt::Confirm);
            self.debts.push(Debt::Command { call: call.into(), in_doubt, state: self.state });
        }
        self.going_back = true;
        self.asked_back = false;
        self.join = None;
        self.forks.iter_mut().for_each(Fork::drop_open);
        self.undo_newest();
    }

    /// The fork whose branches it waits for, to succeed or to be undone.
    pub fn awaited_fork(&self) -> Option<usize> {
        match self.debts.last() {
            Some(&Debt::Fork(fork)) if self.going_back || self.join.is_some() => Some(fork),
            _ => None,
        }
    }

    pub fn leave_fork(&mut self) {
        match self.join.take() {
            Some(join) if join == END => {}
            Some(join) => drop(self.visit(&join)),
            None => self.settle_debt(),
        }
    }

    fn settle_debt(&mut self) {
        self.debts.pop();
        self.undo_newest();
    }

    fn undo_newest(&mut self) {
        self.call = None;
        let Some(Debt::Command { call, in_doubt, .. }) = self.debts.last().cloned() else { return };
        if in_doubt && call.step.in_doubt != Some(InDoubt::Revert) {
            self.expect(call.id, &call.step.name, Task::Confirm).key = call.key;
            self.must.stops |= call.step.in_doubt == Some(InDoubt::Manual);
        } else if let Some(first) = &call.step.revert_before {
            self.visit(first);
        } else {
            self.expect(call.id, &call.step.name, Task::Revert);
        }
    }

    fn finish_undo_stage(&mut self, step: &GraphStep) {
        match (step.kind, &step.revert_after, self.debts.last().cloned()) {
            (StepKind::RevertBefore, _, Some(Debt::Command { call, .. })) => {
                self.expect(call.id, &call.step.name, Task::Revert);
            }
            (StepKind::Command, Some(first), _) => drop(self.visit(first)),
            _ => self.settle_debt(),
        }
    }
}
