//! The simulated executors of the property tests.

use rand::{RngExt, seq::IndexedRandom};

use super::{
    ledger::{Call, Ledger},
    world::World,
};
use crate::{
    machine::instance::{Task, Woke},
    model::{
        entry::{Change, Then},
        failure::{Cause, Details, Failure},
        graph::StepKind,
    },
};

/// The participant does what the current call asks.
pub fn take_effect(ledger: &mut Ledger) {
    match ledger.current().task {
        Task::Process => ledger.apply(),
        Task::Revert => ledger.unapply(),
        Task::Confirm => {}
    }
}

impl World {
    pub fn finish_attempt(&mut self, index: usize) {
        let call = self.sagas[index].ledger.current().clone();
        let hint = (format!("hint-{}", self.rng.random_range(0..3)), self.now.to_string());
        let hints = Details::from_iter((call.task == Task::Revert).then_some(hint));
        self.sagas[index].ledger.hints.extend(hints.clone());
        if self.chance(self.trouble) {
            return self.fail(index, &call, hints);
        }
        let then = self.way_out(index, &call);
        self.meet("a command confirmed", then == Then::Applied);
        if (call.task, call.step.kind) == (Task::Confirm, StepKind::Pivot) {
            self.meet(
                if then == Then::NotApplied { "a pivot denied" } else { "a pivot confirmed" },
                true,
            );
        }
        let ends = then == Then::Complete && call.task == Task::Process;
        self.meet("a loser that finishes late", ends && self.is_dropped(index));
        let happens = !matches!(then, Then::Pause { .. }) || self.chance(0.5);
        let step = call.step.name.as_str().into();
        let change = Change::Done { step, event: None, then: then.clone(), hints };
        self.commit(index, change, true, |ledger| {
            if happens {
                take_effect(ledger);
            }
            ledger.succeed(&then);
        });
    }

    fn way_out(&mut self, index: usize, call: &Call) -> Then {
        let Call { step, task, .. } = call;
        let until = self.chance(0.7).then(|| self.soon());
        let mut ways = match (task, step.kind) {
            (Task::Confirm, _) if !self.sagas[index].ledger.is_applied(call.id) => {
                vec![Then::NotApplied]
            }
            (Task::Confirm, StepKind::Command) => vec![Then::Applied],
            (Task::Revert, StepKind::Command) => {
                let pause = step.revert_resumes.then_some(Then::Pause { until });
                [Then::Complete].into_iter().chain(pause).collect()
            }
            _ => self.ways_on(call),
        };
        if *task != Task::Confirm && !(step.kind == StepKind::Command && *task == Task::Revert) {
            for next in &step.next {
                if self.sagas[index].ledger.graph.step(next).unwrap().resumes {
                    ways.push(Then::PauseThen { next: next.into(), until });
                }
                if *task == Task::Process && self.chance(0.3) {
                    ways.push(Then::Sleep { next: next.into(), until: self.soon() });
                }
            }
            ways.extend(step.resumes.then_some(Then::Pause { until }));
            let completes = step.resumes && step.ends && step.kind.is_chained();
            ways.extend(completes.then_some(Then::PauseThenComplete { until }));
        }
        let choices = if self.trouble == 0.0 { 1 } else { ways.len() };
        ways[..choices].choose(&mut self.rng).unwrap().clone()
    }

    /// The ways that finish a step at once, the shortest first.
    fn ways_on(&mut self, Call { step, .. }: &Call) -> Vec<Then> {
        let fork = step.fork.as_ref().map(|fork| Then::Fork {
            branches: if fork.each {
                self.rng.random_range(0..=3)
            } else {
                fork.sagas.len() as u32
            },
        });
        let next = step.next.iter().map(|next| Then::Next(next.into()));
        step.ends.then_some(Then::Complete).into_iter().chain(next).chain(fork).collect()
    }

    fn fail(&mut self, index: usize, call: &Call, hints: Details) {
        use Cause::{Fatal, Manual, Panicked, Retryable, TimedOut, Unknown, Unstorable};
        let causes =
            [Retryable, Retryable, Unknown, Unknown, TimedOut, Panicked, Manual, Unstorable];
        let may_fail = call.task == Task::Process && call.step.kind != StepKind::Retriable;
        let is_fatal = may_fail && self.chance(0.3);
        let cause = if is_fatal { Fatal } else { *causes.choose(&mut self.rng).unwrap() };
        let happens =
            cause == Unstorable || (!matches!(cause, Fatal | Retryable) && self.chance(0.5));
        let retry_at = (cause.is_retried() && self.chance(0.6)).then(|| self.soon());
        let declines = is_fatal && call.woke == Woke::Resumed;
        self.meet("a decline", declines);
        let is_skipped = is_fatal && call.step.kind == StepKind::BestEffort;
        let past_pivot = self.sagas[index].ledger.past_pivot;
        self.meet("a best-effort step given up past the pivot", is_skipped && past_pivot);
        let overtaken = call.woke == Woke::TimedOut && self.sagas[index].ledger.owes_a_delivery();
        self.meet("a callback overtaking a time-out", overtaken && is_fatal);
        let mut failure = Failure::new(&call.step.name.as_str().into(), cause, "it failed");
        failure.details.insert("cause".to_owned(), cause.to_string());
        self.commit(
            index,
            Change::Failed { failure, retry_at, hints, excused: false },
            true,
            |ledger| {
                if happens {
                    take_effect(ledger);
                } else if declines && !call.unknown {
                    ledger.unapply();
                }
                ledger.fail(cause, retry_at);
            },
        );
    }

    /// The node dies, or gives its attempt back unbegun. Whoever comes next has only the journal.
    pub fn crash(&mut self, index: usize) {
        self.sagas[index].machine = self.judge_replay(index);
        if !self.sagas[index].machine.running {
            return;
        }
        let woke = self.sagas[index].ledger.current().woke;
        let happens = self.chance(0.5);
        let park = self.chance(0.2);
        let (change, dies) = match self.rng.random_range(0..5) {
            0 => (Change::Yielded { until: None }, false),
            1 if woke == Woke::Resumed => {
                (Change::CallbackRejected { reason: String::new() }, false)
            }
            _ => (Change::Recovered { park }, true),
        };
        self.meet("a crash", dies);
        self.commit(index, change, true, |ledger| {
            ledger.current().woke = Woke::First;
            if dies {
                ledger.current().unknown = true;
                ledger.must.stops = park;
            }
            if dies && happens {
                take_effect(ledger);
            }
        });
    }
}
