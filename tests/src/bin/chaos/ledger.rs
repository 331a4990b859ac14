//! The participants. They apply each key once, refuse it once it is undone, and keep the books.
//!
//! They live in the harness's memory, which no fault touches, and trust nothing that a node says
//! about itself.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use saga_core::{Delivery, ResumeToken, SagaId, Status, StepKey};
use saga_tests::cluster::{Action, Answer, Call, Heard, Participants, Request, Stage};
use tokio::sync::Notify;

use crate::plan::{Plan, moment, precedes};

pub struct Ledger {
    pub accounts: Vec<Account>,
    pub books: Mutex<Books>,
}

/// What the shop has taken in and given out, over all orders.
#[derive(Default)]
pub struct Books {
    pub cents_taken: i64,
    pub items_reserved: i64,
    pub items_shipped: i64,
    pub calls: u64,
    /// Calls that follow an attempt whose node was lost.
    pub recovered: u64,
    pub violations: Vec<Violation>,
}

pub struct Violation {
    pub rule: &'static str,
    pub order: u64,
    pub what: String,
}

pub struct Account {
    pub number: u64,
    pub plan: Plan,
    pub facts: Mutex<Facts>,
    changed: Notify,
}

/// What a failover may have lost of an order, from least to most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    #[default]
    Nothing,
    /// Its steps may run again, or in another order, but with the same keys.
    Entries,
    /// It may be gone, or be started again as another saga.
    Start,
}

/// All that is known of one order.
#[derive(Default)]
pub struct Facts {
    /// The saga that its start was acknowledged with.
    pub started: Option<SagaId>,
    pub loss: Loss,
    pub cancelled: bool,
    pub timed_out: bool,
    pub token: Option<ResumeToken>,
    /// What the gateway was told of its callback.
    pub deliveries: Vec<Delivery>,
    /// The step ran with the callback. If the participant was busy, a cancel may still end it.
    pub callback_seen: bool,
    pub callback_taken: bool,
    pub callback_reported: bool,
    pub effects: BTreeMap<Stage, (StepKey, Effect)>,
    /// By parcel, the root being `None`.
    pub listeners: BTreeMap<Option<u8>, Told>,
    attempts: Vec<(Stage, Action, u32)>,
    /// The attempts whose reply the participants lost on purpose.
    unanswered: Vec<(Stage, Action, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Untouched,
    Applied,
    /// Undone, or found not to have happened. Its key is refused from now on.
    Void,
}

pub struct Told {
    pub saga_id: SagaId,
    pub ended: Option<Status>,
    sequence: u32,
}

impl Account {
    /// Changes the facts, and wakes whoever waits for them.
    pub fn record(&self, change: impl FnOnce(&mut Facts)) {
        change(&mut self.facts.lock());
        self.changed.notify_waiters();
    }

    /// Excuses the order from the rules that a database which loses commits cannot keep.
    pub fn record_loss(&self, loss: Loss) {
        self.record(|facts| facts.loss = facts.loss.max(loss));
    }

    /// Waits until `find` finds something.
    pub async fn until<T>(&self, find: impl Fn(&Facts) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = find(&self.facts.lock()) {
                return found;
            }
            changed.await;
        }
    }
}

impl Facts {
    pub fn stands(&self, stage: Stage) -> bool {
        self.effects.get(&stage).is_some_and(|(_, effect)| *effect == Effect::Applied)
    }

    /// How the root's listener heard that it ended.
    pub fn ended(&self) -> Option<Status> {
        self.listeners.get(&None)?.ended
    }
}

impl Ledger {
    pub fn new(orders: u64, random: &mut StdRng) -> Arc<Self> {
        let account = |number| {
            let (facts, changed) = Default::default();
            Account { number, plan: Plan::draw(random), facts, changed }
        };
        Arc::new(Self { accounts: (0..orders).map(account).collect(), books: Mutex::default() })
    }

    /// Now and then they are busy, slow, or lose their reply.
    pub fn participants(self: &Arc<Self>, random: &mut StdRng) -> Participants {
        let (ledger, random) = (self.clone(), Mutex::new(StdRng::from_rng(random)));
        Arc::new(move |request| {
            let mut random = random.lock();
            let luck = random.random_range(0..100);
            let answer = match request {
                Request::Call(call) => ledger.answer(&call, luck),
                Request::Notice(_) if luck == 0 => Answer::Retry,
                Request::Notice(heard) => ledger.hear(heard),
            };
            let delay = if luck >= 97 { moment(&mut random) } else { Duration::ZERO };
            async move {
                if !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
                answer
            }
            .boxed()
        })
    }

    fn answer(&self, call: &Call, luck: u32) -> Answer {
        self.post(call.order, |posting| {
            posting.check_identity(call);
            posting.facts.callback_seen |= call.action == Action::Resume(call.order);
            match luck {
                0..2 => Answer::Retry,
                2..4 => {
                    posting.perform(call);
                    posting.facts.unanswered.push((call.stage, call.action, call.attempt));
                    Answer::Unknown
                }
                _ => posting.perform(call),
            }
        })
    }

    fn hear(&self, heard: Heard) -> Answer {
        self.post(heard.order, |posting| posting.hear(heard));
        Answer::Done
    }

    fn post<T>(&self, order: u64, change: impl FnOnce(&mut Posting) -> T) -> T {
        let account = &self.accounts[order as usize];
        let (facts, books) = (&mut *account.facts.lock(), &mut *self.books.lock());
        let result = change(&mut Posting { order, plan: &account.plan, facts, books });
        account.changed.notify_waiters();
        result
    }
}

/// One request's change to the ledger, which checks the rules that hold at every moment.
struct Posting<'a> {
    order: u64,
    plan: &'a Plan,
    facts: &'a mut Facts,
    books: &'a mut Books,
}

impl Posting<'_> {
    fn violation(&mut self, rule: &'static str, what: String) {
        self.books.violations.push(Violation { rule, order: self.order, what });
    }

    /// An attempt is announced in the journal before it runs, so only two owners can repeat one.
    fn check_identity(&mut self, call: &Call) {
        let Call { stage, action, attempt, .. } = *call;
        self.books.calls += 1;
        let explained = self.facts.unanswered.contains(&(stage, action, attempt - 1));
        self.books.recovered += u64::from(call.after_unknown && attempt > 1 && !explained);
        if self.facts.attempts.contains(&(stage, action, attempt)) {
            self.violation(
                "fencing",
                format!("attempt {attempt} to {action:?} {stage:?} ran twice"),
            );
        }
        self.facts.attempts.push((stage, action, attempt));
        let first = || (call.key.clone(), Effect::Untouched);
        if self.facts.effects.entry(stage).or_insert_with(first).0 != call.key {
            self.violation("keys", format!("{stage:?} came with a second key"));
        }
    }

    fn perform(&mut self, call: &Call) -> Answer {
        let (stage, effect) = (call.stage, self.facts.effects[&call.stage].1);
        match call.action {
            Action::Process if effect == Effect::Void || self.plan.refused_at == Some(stage) => {
                Answer::Fatal
            }
            Action::Process => {
                if effect == Effect::Untouched {
                    self.apply(stage);
                }
                match stage {
                    Stage::Charge => {
                        self.facts.token.clone_from(&call.token);
                        self.plan.charge
                    }
                    Stage::Pack => self.plan.pack,
                    _ => Answer::Done,
                }
            }
            Action::Resume(receipt) => {
                self.facts.callback_taken |= receipt == self.order;
                Answer::Done
            }
            Action::TimeOut => {
                self.facts.timed_out = true;
                Answer::Fatal
            }
            Action::Confirm if effect == Effect::Applied => Answer::Done,
            Action::Confirm => {
                self.void(stage);
                Answer::NotApplied
            }
            Action::Revert => {
                self.void(stage);
                Answer::Done
            }
        }
    }

    fn apply(&mut self, stage: Stage) {
        // A query has no undo to bar it, so a frozen node's may come after the saga has gone back.
        if stage == Stage::Pack {
            return;
        }
        let mut needed = self.plan.stages().filter(|&it| it != Stage::Pack && precedes(it, stage));
        if let Some(missing) = needed.find(|&earlier| !self.facts.stands(earlier)) {
            self.violation("step order", format!("{stage:?} was applied without {missing:?}"));
        }
        self.book(stage, Effect::Applied, 1);
    }

    fn void(&mut self, stage: Stage) {
        let standing = self.plan.stages().find(|&it| precedes(stage, it) && self.facts.stands(it));
        if let Some(later) = standing {
            self.violation("undo order", format!("{stage:?} was undone while {later:?} stood"));
        }
        self.book(stage, Effect::Void, -i64::from(self.facts.stands(stage)));
    }

    fn book(&mut self, stage: Stage, effect: Effect, times: i64) {
        self.facts.effects.entry(stage).and_modify(|known| known.1 = effect);
        match stage {
            Stage::Reserve => self.books.items_reserved += times * self.plan.items,
            Stage::Charge => self.books.cents_taken += times * self.plan.cents,
            Stage::Ship => {
                self.books.items_reserved -= times * self.plan.items;
                self.books.items_shipped += times * self.plan.items;
            }
            _ => {}
        }
    }

    fn hear(&mut self, heard: Heard) {
        let Heard { parcel, saga_id, sequence, ended, .. } = heard;
        let first = || Told { saga_id: saga_id.clone(), ended: None, sequence: 0 };
        let told = self.facts.listeners.entry(parcel).or_insert_with(first);
        let broken = if told.saga_id != saga_id {
            Some(format!("{saga_id} is a second saga beside {}", told.saga_id))
        } else if sequence > told.sequence + 1 {
            Some(format!("notice {sequence} of {saga_id} came after notice {}", told.sequence))
        } else if ended.zip(told.ended).is_some_and(|(now, before)| now != before) {
            Some(format!("{saga_id} ended in two ways"))
        } else {
            heard.alarm.map(|why| format!("{saga_id} needs a person: {why}"))
        };
        (told.sequence, told.ended) = (told.sequence.max(sequence), told.ended.or(ended));
        self.facts.callback_reported |= heard.spare_callback;
        if let Some(what) = broken {
            self.violation("listeners", what);
        }
    }
}
