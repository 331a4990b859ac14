//! A root saga, its branches and the messages between them, with a stand-in for the engine.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use uuid::Uuid;

use super::{
    forks::Fork,
    graphs,
    ledger::{Debt, Ledger},
};
use crate::{
    machine::{Graphs, instance::Instance, schedule::Waiting},
    model::{
        entry::{BranchMessage, Change, Custody, Entry, Parent, Start},
        graph::{GraphFork, Wait},
        ids::{NodeId, SagaId},
        keys::Seed,
        rules::Rules,
        status::Status,
        time::Timestamp,
    },
};

pub struct Saga {
    pub machine: Instance,
    pub ledger: Ledger,
    /// Its entries, as they are stored.
    pub journal: Vec<String>,
    pub depth: u32,
    /// The keys that its attempts have shown to participants.
    pub keys: Vec<Uuid>,
    pub callbacks: Vec<(Uuid, String)>,
    pub deadline: Option<Timestamp>,
    pub notices: u32,
    pub told_finished: bool,
}

pub struct World {
    pub seed: u64,
    pub rng: StdRng,
    pub graphs: Graphs,
    pub now: Timestamp,
    /// The root is first.
    pub sagas: Vec<Saga>,
    messages: Vec<(SagaId, BranchMessage)>,
    pub keys: HashSet<Uuid>,
    pub has_listener: bool,
    /// How often something goes wrong. At zero, every step takes the shortest way to the end.
    pub trouble: f64,
    pub met: BTreeSet<&'static str>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let (root, graphs) = graphs::generate(&mut rng);
        let has_listener = rng.random();
        let trouble = rng.random_range(0.02..0.6);
        let (sagas, messages, keys, met) = Default::default();
        let now = Timestamp::from_millis(1_000_000);
        let mut world =
            Self { seed, rng, graphs, now, sagas, messages, keys, has_listener, trouble, met };
        let id = SagaId::from_uuid(Uuid::from_u128(seed.into()));
        world.start(id, &root, None, 0);
        world
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    pub fn soon(&mut self) -> Timestamp {
        self.now + Duration::from_millis(self.rng.random_range(0..30))
    }

    pub fn meet(&mut self, situation: &'static str, holds: bool) {
        self.met.extend(holds.then_some(situation));
    }

    fn start(&mut self, id: SagaId, name: &str, parent: Option<Parent>, depth: u32) -> usize {
        let (&graph_id, graph) = self.graphs.iter().find(|(_, graph)| graph.name == name).unwrap();
        let mut ledger = Ledger::new(graph.clone());
        ledger.past_pivot = parent.as_ref().is_some_and(|parent| parent.past_pivot);
        let deadline = self.now + Duration::from_millis(self.rng.random_range(1..300));
        let deadline = self.chance(0.2).then_some(deadline);
        let seed = Seed(Uuid::from_u128(self.rng.random()));
        let (business_key, traceparent) = Default::default();
        let start = Start { graph: graph_id, business_key, seed, deadline, parent, traceparent };
        let change = Change::Started(start.into());
        let mut machine =
            Instance::begin(id, &change, self.now, Rules::CURRENT, &self.graphs).unwrap();
        machine.apply_custody(None).unwrap();
        let entry = Entry {
            at: self.now,
            change,
            state: true,
            custody: None,
            rules: Some(Rules::CURRENT),
            labels: None,
        };
        let journal = vec![serde_json::to_string(&entry).unwrap()];
        let (keys, callbacks, notices, told_finished) = Default::default();
        self.sagas.push(Saga {
            machine,
            ledger,
            journal,
            depth,
            keys,
            callbacks,
            deadline,
            notices,
            told_finished,
        });
        self.sagas.len() - 1
    }

    /// Commits a change as the saga's owner or from outside. `record` tells the ledger of it.
    pub fn commit(
        &mut self,
        index: usize,
        change: Change,
        owns: bool,
        record: impl FnOnce(&mut Ledger),
    ) {
        let goes_on = self.trouble == 0.0 || self.chance(0.8);
        let has_state = matches!(change, Change::Done { .. })
            && !self.sagas[index].ledger.going_back
            && self.chance(0.7);
        let Saga { machine, ledger, journal, deadline, .. } = &mut self.sagas[index];
        let goes_forward =
            !ledger.going_back && !ledger.asked_back && !machine.status().is_finished();
        if deadline.take_if(|deadline| goes_forward && *deadline <= self.now).is_some() {
            ledger.must.overdue = ledger.cannot_go_back();
            ledger.ask_back();
        }
        if has_state {
            ledger.state = machine.head + 1;
        }
        record(ledger);

        let applied = machine.apply(&change, self.now, has_state, &self.graphs);
        applied.unwrap_or_else(|refusal| panic!("saga {index} refused {change:?}: {refusal}"));
        let starts = owns && goes_on && machine.can_attempt();
        let custody = owns.then(|| Custody {
            owner: (starts || machine.running).then_some(NodeId(1)),
            starts,
            delivered: self.has_listener.then(|| machine.notices.issued() - fresh_notices(machine)),
            lacks: None,
        });
        machine.apply_custody(custody.as_ref()).unwrap();
        let entry =
            Entry { at: self.now, change, state: has_state, custody, rules: None, labels: None };
        journal.push(serde_json::to_string(&entry).unwrap());
        self.messages.append(&mut machine.outgoing);

        self.start_branches(index);
        self.judge_entry(index);
        // A purge takes a tree once all of it is settled.
        let owes_undo = self.messages.iter().any(|(to, message)| {
            let is_news =
                |saga: &Saga| saga.machine.id == *to && saga.machine.is_new_message(message);
            matches!(message, BranchMessage::Undo(_)) && self.sagas.iter().any(is_news)
        });
        let may_be_purged = self.sagas.iter().all(|saga| saga.machine.is_settled());
        assert!(!(owes_undo && may_be_purged), "a purge could take a branch that must be undone");
        if starts {
            self.judge_attempt(index);
        }
    }

    fn start_branches(&mut self, index: usize) {
        let Saga { machine, ledger, depth, .. } = &self.sagas[index];
        let number = ledger.forks.len();
        let depth = depth + 1;
        let Some(fork) = machine.forks.get(number) else { return };
        let GraphFork { sagas: names, wait, .. } =
            machine.graph.step(&fork.step).unwrap().fork.clone().unwrap();
        let past_pivot = ledger.past_pivot && wait == Wait::All;
        let (ids, id): (Vec<_>, _) = (machine.branch_ids(fork).collect(), machine.id.clone());
        let root = self.sagas[0].machine.id.clone();
        let start = |(index, (branch, name)): (u32, (SagaId, &String))| {
            assert!(self.sagas.iter().all(|saga| saga.machine.id != branch), "an id is reused");
            let parent = Parent {
                id: id.clone(),
                root: root.clone(),
                fork: number as u32,
                index,
                past_pivot,
            };
            self.start(branch, name, Some(parent), depth)
        };
        let branches = (0..).zip(ids.into_iter().zip(names.iter().cycle())).map(start).collect();
        let (fork, ledger) = (Fork::new(wait, branches), &mut self.sagas[index].ledger);
        if fork.has_no_winner() {
            ledger.ask_back();
        }
        ledger.forks.push(fork);
        ledger.debts.push(Debt::Fork(number));
    }

    /// Delivers any one message. In a storm it may be delivered again.
    fn deliver_message(&mut self) {
        if self.messages.is_empty() {
            return;
        }
        let pick = self.rng.random_range(..self.messages.len());
        let repeats = self.chance(self.trouble / 2.0);
        let (to, message) =
            if repeats { self.messages[pick].clone() } else { self.messages.swap_remove(pick) };
        let index = self.sagas.iter().position(|saga| saga.machine.id == to).unwrap();
        let machine = &self.sagas[index].machine;
        if !machine.is_new_message(&message) && !repeats {
            return;
        }
        let status = machine.status();
        let asks_back = match &message {
            BranchMessage::Branch { fork, index: branch, progress, .. } => {
                let fork = &mut self.sagas[index].ledger.forks[*fork as usize];
                let asks_back = fork.hear(*branch as usize, progress);
                self.met.extend(
                    (asks_back && fork.wait == Wait::First).then_some("a race that nobody wins"),
                );
                asks_back
            }
            BranchMessage::Undo(_) => true,
            BranchMessage::RootEnded | BranchMessage::Callback(_) => false,
        };
        let asks_back = asks_back && status != Status::Resolved;
        self.meet("a finished branch undone", asks_back && status == Status::Succeeded);
        self.commit(index, Change::BranchMessages(vec![message]), false, |ledger| {
            if asks_back {
                ledger.ask_back();
            }
        });
    }

    /// Does what the engine would: finishes the running attempt, or takes the saga if it is due.
    fn work(&mut self, index: usize) {
        let machine = &self.sagas[index].machine;
        if machine.running {
            self.finish_attempt(index);
        } else if machine.due().is_some_and(|due| due <= self.now) {
            self.commit(index, Change::Custody, true, |_| {});
        }
    }

    /// Anything may happen, in any order.
    pub fn storm(&mut self) {
        for _ in 0..self.rng.random_range(20..300) {
            let unfinished = |index: &usize| !self.sagas[*index].machine.is_settled();
            let busy: Vec<_> = (0..self.sagas.len()).filter(unfinished).collect();
            let index = match busy.len() {
                0 => break,
                count => busy[self.rng.random_range(..count)],
            };
            match self.rng.random_range(0..100) {
                0..55 => self.work(index),
                55..68 => self.deliver_message(),
                68..78 => self.now = self.soon(),
                78..90 => self.call_back(index),
                _ if !self.chance(self.trouble) => self.attend(index),
                90..93 => self.crash(index),
                93..95 => self.cancel(index),
                95..99 => self.meddle(index),
                _ => self.try_illegal_entries(index),
            }
        }
    }

    /// Nothing fails any more, and whoever the saga says that it waits for answers. So it must end.
    pub fn calm(&mut self) {
        self.trouble = 0.0;
        for _ in 0..1000 {
            if self.messages.is_empty() && self.sagas.iter().all(|saga| saga.machine.is_settled()) {
                return;
            }
            self.now = self.soon();
            for index in 0..self.sagas.len() {
                self.deliver_message();
                self.attend(index);
                if self.sagas[index].machine.waiting() == Some(Waiting::Callback { until: None }) {
                    self.answer_pause(index);
                }
                self.work(index);
            }
        }
        panic!("a saga hangs");
    }
}

fn fresh_notices(machine: &Instance) -> u32 {
    machine.notices.of_entry(machine.head).count() as u32
}

impl Drop for World {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        eprintln!("seed {}", self.seed);
        for (index, saga) in self.sagas.iter().enumerate() {
            eprintln!("saga {index} is {}: {:?}", saga.machine.status(), saga.machine.graph.steps);
            saga.journal.iter().for_each(|entry| eprintln!("  {entry}"));
        }
    }
}
