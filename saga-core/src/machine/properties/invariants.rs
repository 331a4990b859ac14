//! The machine against the ledger: after each entry, before each attempt, and at the end.

use super::{
    ledger::{Consequences, Debt, Letter},
    world::{Saga, World},
};
use crate::{
    machine::instance::{Instance, Task, Woke},
    model::{
        entry::Entry,
        failure::Cause,
        graph::StepKind,
        keys::Direction,
        notice::{Attention, NoticeBody},
        status::Status,
    },
};

impl World {
    pub fn judge_entry(&mut self, index: usize) {
        let mut happened = self.judge_notices(index);
        self.judge_forks(index);
        let awaits_last_undo = self.awaits_last_undo(index);
        let Saga { machine, ledger, deadline, .. } = &mut self.sagas[index];
        let must = std::mem::take(&mut ledger.must);
        happened.turns_back &= must.turns_back;
        assert_eq!(happened, must, "saga {index}: what the entry caused, and what it should");
        self.met.extend(must.overdue.then_some("a deadline past the pivot"));

        let at = machine.visit().map(|visit| (visit.step.as_str(), visit.task));
        let expected = ledger.call.as_ref().map(|call| (call.step.name.as_str(), call.task));
        assert_eq!(at, expected, "saga {index} is at the wrong step");
        let is_over = expected.is_none() && ledger.awaited_fork().is_none() && !awaits_last_undo;
        assert_eq!(machine.status().is_finished(), is_over, "saga {index} ends at the wrong time");
        assert_eq!((machine.state, &machine.hints), (ledger.state, &ledger.hints));
        for letter in &ledger.inbox {
            let takes = ledger.call.as_ref().is_some_and(|call| call.takes(letter.key));
            assert!(takes, "saga {index} left a callback behind without a word");
        }
        if let Some(deadline) =
            deadline.filter(|_| machine.status() == Status::Running && !ledger.asked_back)
        {
            assert!(
                machine.due().is_some_and(|due| due <= deadline),
                "saga {index} sleeps through its deadline"
            );
        }
        if ledger.asked_back {
            assert!(!ledger.cannot_go_back(), "saga {index} went to its pivot after a cancel");
            let attended =
                matches!(machine.status(), Status::FailedManual | Status::ManualProcessing);
            let excused = machine.running || attended || ledger.owes_a_delivery();
            assert!(excused, "saga {index} ignores a cancel or its deadline");
        }
    }

    fn judge_notices(&mut self, index: usize) -> Consequences {
        let root_has_ended = self.sagas[0].machine.status().is_finished();
        let Saga { machine, ledger, notices, told_finished, callbacks, .. } =
            &mut self.sagas[index];
        let mut happened = Consequences::default();
        for notice in machine.notices.of_entry(machine.head) {
            *notices += 1;
            assert_eq!(notice.sequence, *notices, "notices are numbered without gaps");
            match &notice.body {
                NoticeBody::ProcessFailed(why) => {
                    assert!(!ledger.going_back, "saga {index} turned back twice");
                    assert!(!ledger.past_pivot, "saga {index} turned back past its pivot");
                    if !ledger.must.turns_back {
                        assert!(ledger.asked_back, "saga {index} turned back for no reason");
                        let waits = ledger.call.as_ref().is_some_and(|call| {
                            let awaited =
                                |letter: &Letter| !letter.delivered && call.takes(letter.key);
                            call.pause.is_some()
                                && !call.step.kind.is_irreversible()
                                && ledger.inbox.iter().any(awaited)
                        });
                        assert!(!waits, "saga {index} let a cancel overtake a callback");
                    }
                    happened.turns_back = true;
                    ledger.hints.extend(why.details().clone());
                    ledger.turn_back();
                }
                NoticeBody::Finished(_) => {
                    assert!(root_has_ended, "a branch is provisional until its root ends");
                    assert!(machine.status().is_finished(), "saga {index} is said to have ended");
                    assert!(!std::mem::replace(told_finished, true), "saga {index} finished twice");
                }
                // Whether a branch past the pivot is lost shows in the end: its root cannot succeed.
                NoticeBody::NeedsAttention(Attention::Stopped(why))
                    if why.cause() == Cause::Branch =>
                {
                    assert!(ledger.past_pivot, "before its pivot a saga goes back instead");
                }
                NoticeBody::NeedsAttention(Attention::Stopped(_)) => happened.stops = true,
                NoticeBody::NeedsAttention(Attention::Overdue) => happened.overdue = true,
                NoticeBody::NeedsAttention(Attention::StaleCallback { .. }) => {
                    happened.stale = true
                }
                NoticeBody::NeedsAttention(
                    attention @ (Attention::UnconsumedCallback { delivery, .. }
                    | Attention::BadCallback { delivery, .. }),
                ) => {
                    let place = ledger.inbox.iter().position(|letter| letter.delivery == *delivery);
                    ledger.inbox.remove(place.expect("an answered callback is reported"));
                    if matches!(attention, Attention::BadCallback { .. }) {
                        callbacks.retain(|(_, sent)| sent != delivery);
                    }
                }
                NoticeBody::StepProcessed(body) => happened.processed = Some(body.step.to_string()),
                NoticeBody::StepReverted(body) => happened.reverted = Some(body.step.to_string()),
                NoticeBody::NeedsAttention(other) => panic!("saga {index} raised {other:?}"),
            }
        }
        happened
    }

    pub fn judge_attempt(&mut self, index: usize) {
        let Saga { machine, ledger, keys, depth, .. } = &mut self.sagas[index];
        assert!(machine.status().is_active(), "saga {index} runs while it is {}", machine.status());
        let visit = machine.visit().unwrap();
        let depth = *depth;
        let key = machine.token(visit);
        let call = ledger.call.as_mut().unwrap();
        match call.key.replace(key) {
            Some(earlier) => assert_eq!(key, earlier, "the key changed between attempts"),
            None => {
                assert!(self.keys.insert(key), "two visits share a key");
                keys.push(key);
            }
        }

        call.woke = match (call.pause, ledger.inbox.front()) {
            (None, _) => Woke::First,
            (Some(_), Some(letter)) => {
                assert_eq!(
                    machine.mailbox.first().unwrap().callback.payload.parse(),
                    Ok(letter.delivery.clone())
                );
                Woke::Resumed
            }
            (Some(until), None) => {
                assert!(until.is_some_and(|until| until <= self.now), "a pause timed out early");
                Woke::TimedOut
            }
        };
        assert_eq!(visit.woke, call.woke);
        let has_callback = call.woke == Woke::Resumed && !ledger.inbox[0].delivered;
        let is_due = call.not_before.take().is_none_or(|due| due <= self.now);
        assert!(is_due || has_callback, "saga {index} cut a backoff or a sleep short");
        if call.task == Task::Process {
            assert_eq!(
                visit.before, call.state_before,
                "a time-out would rewind to the wrong state"
            );
        }

        let kind = call.step.kind;
        let task = call.task;
        let cancelled = ledger.asked_back;
        let mut in_doubt = false;
        if task == Task::Revert {
            let Some(Debt::Command { call, in_doubt: doubt, state }) = ledger.debts.last() else {
                panic!("saga {index} undoes nothing")
            };
            let undoing = machine.undoing().unwrap();
            let forward_key = machine.start.seed.token(
                machine.rules,
                &undoing.step,
                undoing.visit,
                Direction::Forward,
            );
            assert_eq!(call.key.unwrap_or(forward_key), forward_key, "the wrong visit is undone");
            assert_eq!((undoing.in_doubt, undoing.state), (*doubt, *state));
            in_doubt = *doubt;
            assert!(!self.is_past_a_pivot(index), "saga {index} compensates past a pivot");
            let outlives = self.sagas[0].machine.status() == Status::Succeeded;
            self.meet("a dropped branch that outlives its root", outlives);
        }
        let looped = self.sagas[index].machine.visit().unwrap().number > 0;
        self.meet("a loop undone", looped && (task, kind) == (Task::Revert, StepKind::Command));
        self.meet("a before chain", kind == StepKind::RevertBefore);
        self.meet("an after chain", kind == StepKind::RevertAfter);
        self.meet("a revert in doubt", in_doubt);
        self.meet("a callback before a cancel", cancelled && has_callback);
        self.meet("a nested branch undone", depth > 1 && task == Task::Revert);
        self.meet("a branch past the pivot", depth > 0 && kind == StepKind::Retriable);
    }

    /// A checkpoint at any entry, and the entries after it, must give the saga that wrote them.
    fn judge_checkpoint(&self, machine: &Instance, entries: &[Entry]) {
        let (before, after) = entries.split_at(1 + self.seed as usize % entries.len());
        let saved = Instance::replay(&machine.id, before, &self.graphs, |_, _| {}).unwrap();
        let checkpoint = saved.to_checkpoint();
        let mut saga = Instance::from_checkpoint(&saved.id, saved.head, &checkpoint).unwrap();
        saga.graph = self.graphs[&saga.graph_id].clone();
        after.iter().for_each(|entry| saga.replay_one(entry, &self.graphs).unwrap());
        assert_eq!(saga.to_checkpoint(), machine.to_checkpoint());
    }

    /// Folds the stored journal, which must give the saga that wrote it.
    pub fn judge_replay(&self, index: usize) -> Instance {
        let Saga { machine, journal, .. } = &self.sagas[index];
        let entries: Vec<Entry> =
            journal.iter().map(|entry| serde_json::from_str(entry).unwrap()).collect();
        let replayed = Instance::replay(&machine.id, &entries, &self.graphs, |_, _| {}).unwrap();
        let view = |saga: &Instance| {
            let visit = saga.visit().map(|visit| {
                (
                    saga.token(visit),
                    visit.task,
                    visit.attempts,
                    visit.failures,
                    visit.in_doubt,
                    visit.woke,
                )
            });
            let schedule =
                (saga.due(), saga.waiting(), saga.running, saga.owner, saga.is_settled());
            let past =
                (saga.standing_effects(), saga.stop_or_failure().cloned(), saga.hints.clone());
            (saga.status(), saga.head, saga.state, saga.notices.issued(), visit, schedule, past)
        };
        assert_eq!(view(&replayed), view(machine), "saga {index} reads back differently");
        self.judge_checkpoint(machine, &entries);
        replayed
    }

    pub fn judge_outcome(&mut self) {
        let outcome = self.sagas[0].machine.status();
        self.meet(outcome.as_str(), true);
        for index in 0..self.sagas.len() {
            self.judge_replay(index);
            self.try_illegal_entries(index);
            let Saga { machine, ledger, told_finished, .. } = &self.sagas[index];
            assert!(*told_finished || !self.has_listener, "saga {index} never told its listener");
            let expected = if self.is_dropped(index) { Status::Compensated } else { outcome };
            assert!(
                machine.status() == expected || self.is_in_resolved(index),
                "saga {index} ended otherwise"
            );
            match machine.status() {
                Status::Compensated => {
                    assert!(ledger.applied.is_empty(), "an effect is left behind")
                }
                Status::Succeeded => assert!(!ledger.going_back, "it succeeded after an undo"),
                _ => {}
            }
        }
    }
}
