//! Callbacks, cancels, people, and entries that no correct writer makes.

use rand::{RngExt, seq::IndexedRandom};
use uuid::Uuid;

use super::{
    executors::take_effect,
    ledger::Letter,
    world::{Saga, World},
};
use crate::{
    machine::{
        instance::Instance, instance::Task, mailbox::Delivery, refusal::Refusal, routing::Route,
    },
    model::{
        callback::Callback,
        entry::{Action, Change, Custody, Then},
        graph::StepKind,
        ids::NodeId,
        json::Json,
        status::Status,
    },
};

const TOKEN: &str = "token";

fn operated(action: Action, token: Option<&str>) -> Change {
    let (by, reason) = Default::default();
    Change::Operated { by, reason, token: token.map(str::to_owned), action, request: None }
}

impl World {
    fn trial(&self, index: usize, change: &Change) -> Result<(), Refusal> {
        self.sagas[index].machine.clone().apply(change, self.now, false, &self.graphs)
    }

    /// A participant calls back with a key that it was given, most often the newest.
    pub fn call_back(&mut self, index: usize) {
        let recent = self.chance(0.8);
        let repeats = self.chance(0.15);
        let Saga { keys, callbacks, .. } = &self.sagas[index];
        let key = if recent { keys.last() } else { keys.choose(&mut self.rng) };
        match (callbacks.choose(&mut self.rng), key) {
            (Some((key, delivery)), _) if repeats => {
                let verdict = self.sagas[index].machine.classify_callback(*key, delivery);
                assert_eq!(verdict, Delivery::Duplicate);
                self.meet("a duplicate callback", true);
            }
            (_, Some(&key)) => self.send_callback(index, key),
            (_, None) => {}
        }
    }

    pub fn answer_pause(&mut self, index: usize) {
        let call = self.sagas[index].ledger.current();
        assert!(call.pause.is_some(), "it waits for a callback that nobody will send");
        let key = call.key.or(call.inherited).unwrap();
        self.send_callback(index, key);
    }

    fn send_callback(&mut self, index: usize, key: Uuid) {
        let Saga { machine, ledger, callbacks, .. } = &mut self.sagas[index];
        let delivery = machine.head.to_string();
        let call = ledger.call.as_ref().filter(|call| call.takes(key));
        let accepted = call.is_some();
        let early = call.is_some_and(|call| call.pause.is_none());
        let expected = if accepted { Delivery::Accepted } else { Delivery::Stale };
        assert_eq!(machine.classify_callback(key, &delivery), expected);
        assert_eq!(machine.classify_callback(Uuid::nil(), &delivery), Delivery::Unknown);
        callbacks.push((key, delivery.clone()));
        self.meet("an early callback", early);
        self.meet("a stale callback", !accepted);
        let payload = Json::new(&delivery).unwrap();
        let change = Change::Callback(Callback::new(key, delivery.clone(), payload).into());
        self.commit(index, change, false, |ledger| {
            ledger.must.stale = !accepted;
            ledger.inbox.extend(accepted.then_some(Letter { delivery, key, delivered: false }));
        });
    }

    pub fn cancel(&mut self, index: usize) {
        let saga = &self.sagas[index];
        let change = operated(Action::Cancel, None);
        let expected = match saga.machine.status() {
            status if status.is_finished() => Err(Refusal::Finished(status)),
            _ if saga.depth > 0 => Err(Refusal::Branch),
            _ if saga.ledger.cannot_go_back() => Err(Refusal::PastPivot),
            _ => Ok(()),
        };
        assert_eq!(self.trial(index, &change), expected);
        self.meet("a cancel refused", expected == Err(Refusal::PastPivot));
        if expected.is_ok() {
            self.commit(index, change, false, |ledger| ledger.ask_back());
        }
    }

    fn take_hold(&mut self, index: usize) -> bool {
        let machine = &self.sagas[index].machine;
        let change = operated(Action::Hold { take_over: true }, Some(TOKEN));
        let free = !machine.running && !machine.status().is_finished();
        assert_eq!(self.trial(index, &change).is_ok(), free, "a hold needs a saga that waits");
        if free {
            self.commit(index, change, false, |_| {});
        }
        free
    }

    /// A person takes the hold on any saga, and may leave it by any honest exit.
    pub fn meddle(&mut self, index: usize) {
        if self.take_hold(index) {
            match self.rng.random_range(0..10) {
                0..4 => drop(self.mark(index)),
                4..6 => drop(self.retry(index)),
                6 => drop(self.resolve(index)),
                _ => {}
            }
        }
    }

    /// A person comes to a saga that asks for one, and gets it going if anything can.
    pub fn attend(&mut self, index: usize) {
        if !self.sagas[index].machine.mailbox.unanswered.is_empty() {
            self.commit(index, operated(Action::Dismiss, None), false, |_| {});
        }
        let status = self.sagas[index].machine.status();
        if !matches!(status, Status::FailedManual | Status::ManualProcessing)
            || !self.take_hold(index)
        {
            return;
        }
        let is_stuck = status == Status::FailedManual && self.sagas[index].ledger.call.is_none();
        let moved =
            if is_stuck { self.resolve(index) } else { self.retry(index) || self.mark(index) };
        if !moved {
            self.commit(index, operated(Action::Release, Some(TOKEN)), false, |_| {});
        }
    }

    fn retry(&mut self, index: usize) -> bool {
        let change = operated(Action::Retry, Some(TOKEN));
        let allowed = self.trial(index, &change).is_ok();
        if allowed {
            self.commit(index, change, false, |ledger| {
                // A retry ends a backoff, and not a sleep.
                if let Some(call) = ledger.call.as_mut().filter(|call| call.key.is_some()) {
                    call.not_before = None;
                }
            });
        }
        allowed
    }

    /// The person looks at the participant, or does the step by hand, and says so.
    fn mark(&mut self, index: usize) -> bool {
        let Some(call) = self.sagas[index].ledger.call.clone() else { return false };
        let denies = !self.sagas[index].ledger.is_applied(call.id)
            && (call.task == Task::Confirm || self.chance(0.4));
        let (next, way) = match call.step.next.first() {
            Some(next) if !call.step.ends => (next.as_str(), Then::Next(next.into())),
            _ => ("end", Then::Complete),
        };
        let next = Some(next.into());
        let forks_only = way == Then::Complete && !call.step.ends;
        let (action, then) = match (call.task, call.step.kind) {
            (Task::Revert, StepKind::Command) => {
                (Action::MarkUndone { next: None }, Then::Complete)
            }
            (Task::Revert, _) => (Action::MarkUndone { next }, way),
            (_, kind) if denies && kind != StepKind::Retriable => {
                (Action::MarkNotApplied, Then::NotApplied)
            }
            (Task::Confirm, StepKind::Command) => {
                (Action::MarkApplied { next: None }, Then::Applied)
            }
            _ if forks_only => return false,
            _ => (Action::MarkApplied { next }, way),
        };
        let change = operated(action, Some(TOKEN));
        if matches!(self.trial(index, &change), Err(Refusal::UnreadCallback { .. })) {
            return false;
        }
        self.meet("a mark", true);
        self.commit(index, change, false, |ledger| {
            if then != Then::NotApplied {
                take_effect(ledger);
            }
            ledger.succeed(&then);
        });
        true
    }

    fn resolve(&mut self, index: usize) -> bool {
        let Saga { machine, ledger, .. } = &self.sagas[index];
        let mut listed = machine.standing_effects();
        let change = operated(Action::Resolve { abandoned: listed.clone() }, Some(TOKEN));
        if self.trial(index, &change) == Err(Refusal::BranchesUnfinished) {
            return false;
        }
        for call in &ledger.applied {
            let place = listed.iter().position(|step| *step == *call.step.name);
            listed.remove(place.expect("resolving abandons an effect that it does not list"));
        }
        self.commit(index, change, false, |ledger| {
            ledger.call = None;
            ledger.join = None;
            ledger.is_resolved = true;
            ledger.asked_back = false;
            ledger.debts.clear();
        });
        true
    }

    pub fn try_illegal_entries(&mut self, index: usize) {
        let Saga { machine, ledger, callbacks, .. } = &self.sagas[index];
        let done = |step: &str, then| Change::Done {
            step: step.into(),
            event: None,
            then,
            hints: Default::default(),
        };
        let mut illegal = vec![
            Change::Started(machine.start.clone().into()),
            done("no-such-step", Then::Complete),
            operated(Action::Release, Some("another token")),
            operated(Action::MarkNotApplied, None),
            operated(Action::Resolve { abandoned: Vec::new() }, Some("another token")),
        ];
        illegal.extend(callbacks.iter().cloned().map(|(key, delivery)| {
            Change::Callback(Callback::new(key, delivery, Json::new(&()).unwrap()).into())
        }));
        if let Some(call) = &ledger.call {
            let step = &call.step;
            let strangers = ledger.graph.steps.iter().filter(|to| !step.next.contains(&to.name));
            illegal
                .extend(strangers.map(|to| done(&step.name, Then::Next(to.name.as_str().into()))));
            let undeclared = [
                (Then::Complete, !machine.running || (call.task == Task::Process && !step.ends)),
                (Then::Pause { until: None }, !step.resumes && !step.revert_resumes),
                (Then::Fork { branches: 1 }, step.fork.is_none()),
                (Then::Applied, call.task != Task::Confirm),
                (Then::NotApplied, call.task == Task::Revert || step.kind == StepKind::Retriable),
            ];
            let undeclared = undeclared.into_iter().filter(|(_, illegal)| *illegal);
            illegal.extend(undeclared.map(|(then, _)| done(&step.name, then)));
        }
        for change in illegal {
            assert!(self.trial(index, &change).is_err(), "saga {index} took {change:?}");
        }
        if machine.running || !machine.status().is_active() || ledger.call.is_none() {
            let custody = Custody { owner: Some(NodeId(2)), starts: true, ..Custody::default() };
            assert!(
                machine.clone().apply_custody(Some(&custody)).is_err(),
                "an attempt began out of turn"
            );
        }
    }
}

impl Instance {
    fn classify_callback(&self, token: Uuid, delivery: &str) -> Delivery {
        match self.route(&Callback::new(token, delivery.to_owned(), Json::new(&()).unwrap())) {
            Route::Here(delivery) => delivery,
            elsewhere => panic!("a token leads to {elsewhere:?}"),
        }
    }
}
