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
            past_pivot: start.parent.as_ref().is_some_and(|parent| parent.past_pivot),
            failure: None,
            unfinished_steps: Vec::new(),
            hints: Default::default(),
            cancel: None,
            overdue: false,
            stop: None,
            hold: None,
            mismatches: Vec::new(),
            dismissed: 0,
            requests: Default::default(),
            owner: None,
            declined: None,
            running: false,
            recoveries: 0,
            queued: None,
            locks: None,
            mailbox: Default::default(),
            signals: Default::default(),
            indexed: Vec::new(),
            correlations: Vec::new(),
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
        self.declined = None;
        self.notices.drop_if_no_listener();
        // Its writer could send no message and move no place, so nothing may follow from it.
        if let Change::KeyMissing { leaves } = change {
            return self.leave_for_key(*leaves);
        }
        if has_state && !matches!(change, Change::Restated { .. } | Change::SpareState) {
            self.state = self.head;
        }
        // A deadline must not take effect between the entries of one migration.
        let heeds_deadline = !matches!(change, Change::Restated { .. } | Change::Migrated { .. });
        let waits_before_pivot = self.waits_before_pivot();
        if heeds_deadline && !waits_before_pivot {
            self.notice_deadline(at, self.cannot_go_back());
        }
        match change {
            Change::Started(_) => return Err(Refusal::Illegal("the saga has started already")),
            Change::Custody | Change::SpareState | Change::KeyMissing { .. } => {}
            Change::Recovered { park } => self.recover(*park)?,
            Change::Yielded { until } => self.yield_attempt(*until)?,
            Change::Stopped { reason } => self.park(reason)?,
            Change::Declined(why) => self.decline(why)?,
            Change::Unreadable { reason } => {
                self.recover(false)?;
                self.park(reason)?;
            }
            Change::Done { step, event, then, hints } => {
                self.end_attempt(step, hints)?;
                self.succeed(event.as_ref(), then)?;
            }
            Change::Failed { failure, retry_at, hints, excused } => {
                self.end_attempt(failure.step(), hints)?;
                self.fail(failure, *retry_at, *excused)?;
            }
            Change::KeyExpired => self.expire_key()?,
            Change::LockRequested { names, granted } => self.request_locks(names, *granted)?,
            Change::LockGranted => self.grant_locks()?,
            Change::Callback(callback) => self.receive(callback)?,
            Change::SignalSent(signal) => self.queue_signal(signal)?,
            Change::SignalAnswered { rejected, rewinds_to } => {
                self.answer_signal(rejected.as_ref(), *rewinds_to)?;
            }
            Change::CallbackRejected { reason } => self.reject_callback(reason)?,
            Change::BranchMessages(messages) => {
                messages.iter().try_for_each(|one| self.receive_branch_message(one))?
            }
            Change::ListenerDelayed { delivered, error, until } => {
                self.delay_listener(*delivered, error.as_ref(), *until);
            }
            Change::ListenerQueued { delivered } => self.queue_listener(*delivered),
            Change::Operated { by, reason, token, action, request } => {
                self.operate(action, by, reason, token.as_deref())?;
                self.requests.record(request.as_ref(), action);
            }
            Change::Restated { of } => self.restate(*of)?,
            Change::Migrated { graph } => self.migrate(*graph, graphs)?,
        }
        // Only now, since a cancel must not stay pending at a pivot, as it would under a new hold.
        if heeds_deadline && waits_before_pivot {
            self.notice_deadline(at, self.cannot_go_back() && !self.can_skip_pivot());
        }
        self.abandon_callbacks_for_successors();
        // Twice, since a kept callback goes before a cancel, and a move may end its wait.
        self.pass_on_early_callbacks();
        self.run_automatic_moves()?;
        self.pass_on_early_callbacks();
        self.leave_stale_queues();
        Ok(())
    }

    /// Completes an entry with who has the saga now, which its writer chose after seeing the change.
    pub fn apply_custody(&mut self, custody: Option<&Custody>) -> Result<(), Refusal> {
        if let Some(custody) = custody {
            self.queue_as(custody);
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
        first.labels.iter().for_each(|labels| instance.apply_labels(labels));
        instance.apply_custody(first.custody.as_ref())?;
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
        entry.labels.iter().for_each(|labels| self.apply_labels(labels));
        self.apply(&entry.change, entry.at, entry.state, graphs)?;
        self.apply_custody(entry.custody.as_ref())
    }

    /// Makes the moves that need no attempt and no further input.
    fn run_automatic_moves(&mut self) -> Result<(), Refusal> {
        while !self.running && self.stop.is_none() && self.hold.is_none() {
            // A step reads its callback before a cancel, unless it must wait for a lock to do so.
            let reads_first = || self.mailbox.has_unseen() && self.awaited_locks().is_none();
            if self.cancel.is_some()
                && !reads_first()
                && let Some(reason) = self.cancel.take()
            {
                self.turn_back(reason)?;
            } else if !self.leave_fork()? {
                break;
            }
        }
        Ok(())
    }

    fn notice_deadline(&mut self, at: Timestamp, only_alerts: bool) {
        if self.pending_deadline().is_none_or(|deadline| at < deadline) {
            return;
        }
        self.overdue = true;
        if only_alerts {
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
        self.abandon_callbacks();
        self.signals.end();
        self.position = Position::Ended(status);
        self.cancel = None;
        self.stop = None;
        self.hold = None;
        self.locks = None;
        if self.start.parent.is_none() {
            self.finalize();
        }
    }
}
