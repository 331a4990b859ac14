//! Applies one journal entry to a saga, and folds a whole journal.

use super::{
    Graphs,
    instance::{Instance, Position},
    refusal::Refusal,
};
use crate::model::{
    entry::{Change, Custody, Entry},
    failure::{Cause, Failure},
    ids::SagaId,
    notice::Attention,
    rules::Rules,
    status::Status,
    time::Timestamp,
};

impl Instance {
    /// The saga as its first change leaves it. [`apply_custody`](Self::apply_custody) comes next.
    pub fn begin(
        id: SagaId,
        change: &Change,
        at: Timestamp,
        rules: Rules,
        graphs: &Graphs,
    ) -> Result<Self, Refusal> {
        let Change::Started(start) = change else {
            return Err(Refusal::Illegal("a journal begins with the saga's start"));
        };
        let graph = graphs.get(&start.graph).ok_or(Refusal::UnknownGraph(start.graph))?;
        let mut instance = Self {
            id,
            start: (**start).clone(),
            graph: graph.clone(),
            graph_id: start.graph,
            rules,
            created_at: at,
            updated_at: at,
            head: 0,
            state: 0,
            position: Position::Ended(Status::Succeeded),
            effects: Vec::new(),
            visits: Vec::new(),
            visits_under_first_rules: Vec::new(),
            steps_taken: 0,
            past_pivot: false,
            failure: None,
            hints: Default::default(),
            cancel: None,
            overdue: false,
            stop: None,
            hold: None,
            mismatches: Vec::new(),
            dismissed: 0,
            owner: None,
            running: false,
            recoveries: 0,
            mailbox: Default::default(),
            forks: Vec::new(),
            lineage: Default::default(),
            notices: Default::default(),
            outgoing: Vec::new(),
            closed: Vec::new(),
        };
        instance.enter(graph.start.as_str().into())?;
        Ok(instance)
    }

    /// Moves to newer rules, ahead of the next change. Returns them if they are new to this saga.
    pub fn adopt_rules(&mut self, rules: Rules) -> Option<Rules> {
        if rules <= self.rules {
            return None;
        }
        if self.rules == Rules::FIRST {
            self.visits_under_first_rules.clone_from(&self.visits);
        }
        self.rules = rules;
        Some(rules)
    }

    /// Applies the next change. [`apply_custody`](Self::apply_custody) comes next.
    ///
    /// After an error the instance is half changed, and must be dropped.
    pub fn apply(
        &mut self,
        change: &Change,
        at: Timestamp,
        has_state: bool,
        graphs: &Graphs,
    ) -> Result<(), Refusal> {
        self.head += 1;
        self.updated_at = at;
        self.outgoing.clear();
        self.closed.clear();
        self.notices.drop_if_no_listener();
        if has_state && !matches!(change, Change::Restated { .. }) {
            self.state = self.head;
        }
        // A deadline must not take effect between the entries of one migration.
        if !matches!(change, Change::Restated { .. } | Change::Migrated { .. }) {
            self.notice_deadline(at);
        }
        match change {
            Change::Started(_) => return Err(Refusal::Illegal("the saga has started already")),
            Change::Custody => {}
            Change::Recovered { park } => self.recover(*park)?,
            Change::Yielded { until } => self.yield_attempt(*until)?,
            Change::Stopped { reason } => self.park(reason)?,
            Change::Unreadable { reason } => {
                self.recover(false)?;
                self.park(reason)?;
            }
            Change::Done { step, event, then, hints } => {
                self.end_attempt(step, hints)?;
                self.succeed(event.as_ref(), then)?;
            }
            Change::Failed { failure, retry_at, hints } => {
                self.end_attempt(failure.step(), hints)?;
                self.fail(failure, *retry_at)?;
            }
            Change::Callback { token, delivery, payload } => {
                self.receive(*token, delivery, payload)?
            }
            Change::CallbackRejected { reason } => self.reject_callback(reason)?,
            Change::BranchMessages(messages) => {
                messages.iter().try_for_each(|one| self.receive_branch_message(one))?
            }
            Change::ListenerDelayed { delivered, error, until } => {
                self.delay_listener(*delivered, error.as_ref(), *until);
            }
            Change::Operated { by, reason, token, action } => {
                self.operate(action, by, reason, token.as_deref())?;
            }
            Change::Restated { of } => self.restate(*of)?,
            Change::Migrated { graph } => self.migrate(*graph, graphs)?,
        }
        self.run_automatic_moves()
    }

    /// Completes an entry with who has the saga now, which its writer chose after seeing the change.
    pub fn apply_custody(&mut self, custody: Option<Custody>) -> Result<(), Refusal> {
        if let Some(custody) = custody {
            self.owner = custody.owner;
            self.notices.acknowledge(custody.delivered);
            if custody.starts {
                self.start_attempt()?;
            }
        }
        if self.running && self.owner.is_none() {
            return Err(Refusal::Illegal("an attempt runs with no owner"));
        }
        self.notices.set_status(self.head, self.status());
        self.report_to_parent();
        Ok(())
    }

    /// Folds a stored journal, showing `observe` the saga after each entry.
    pub fn replay<'a>(
        id: &SagaId,
        entries: impl IntoIterator<Item = &'a Entry>,
        graphs: &Graphs,
        mut observe: impl FnMut(&Entry, &Self),
    ) -> Result<Self, Refusal> {
        let mut entries = entries.into_iter();
        let first = entries.next().ok_or(Refusal::Illegal("the journal is empty"))?;
        let rules = first.rules.unwrap_or(Rules::FIRST);
        let mut instance = Self::begin(id.clone(), &first.change, first.at, rules, graphs)?;
        instance.apply_custody(first.custody)?;
        observe(first, &instance);
        for entry in entries {
            instance.replay_one(entry, graphs)?;
            observe(entry, &instance);
        }
        Ok(instance)
    }

    pub fn replay_one(&mut self, entry: &Entry, graphs: &Graphs) -> Result<(), Refusal> {
        if let Some(rules) = entry.rules {
            self.adopt_rules(rules);
        }
        self.apply(&entry.change, entry.at, entry.state, graphs)?;
        self.apply_custody(entry.custody)
    }

    /// Makes the moves that need no attempt and no further input.
    fn run_automatic_moves(&mut self) -> Result<(), Refusal> {
        while !self.running && self.stop.is_none() && self.hold.is_none() {
            if let Some(reason) = self.cancel.take_if(|_| !self.mailbox.has_unseen()) {
                self.turn_back(reason)?;
            } else if !self.leave_fork()? {
                break;
            }
        }
        Ok(())
    }

    fn notice_deadline(&mut self, at: Timestamp) {
        if self.pending_deadline().is_none_or(|deadline| at < deadline) {
            return;
        }
        self.overdue = true;
        if self.cannot_go_back() {
            self.raise(Attention::Overdue);
        } else {
            self.cancel = Some(self.failure_here(Cause::Deadline, "the saga's deadline passed"));
        }
    }

    pub(super) fn failure_here(&self, cause: Cause, message: impl Into<String>) -> Failure {
        Failure::new(&self.step_name().cloned().unwrap_or_default(), cause, message)
    }

    pub(super) fn stop_for_person(&mut self, why: Failure) {
        self.raise(Attention::Stopped(why.clone()));
        self.stop = Some(why);
    }

    pub(super) fn end(&mut self, status: Status) {
        self.abandon_callbacks(None);
        self.position = Position::Ended(status);
        self.cancel = None;
        self.stop = None;
        self.hold = None;
        if self.start.parent.is_none() {
            self.finalize();
        }
    }
}
