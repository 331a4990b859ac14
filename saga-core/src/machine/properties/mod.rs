//! Property tests: random sagas and events, judged by a ledger that knows only the documented rules.
//!
//! A failure prints its seed and journals. `SAGA_TEST_SEEDS=1000..50000` runs other seeds.

mod executors;
mod forks;
mod graphs;
mod invariants;
mod ledger;
mod outsiders;
mod world;

use std::{collections::BTreeSet, ops::Range};

use self::world::World;

/// Situations that the rules are about. A run that never met one has not checked its rule.
const SITUATIONS: &[&str] = &[
    "SUCCEEDED",
    "COMPENSATED",
    "RESOLVED",
    "a loop undone",
    "a before chain",
    "an after chain",
    "a revert in doubt",
    "a command confirmed",
    "a pivot confirmed",
    "a pivot denied",
    "a mark",
    "a decline",
    "an early callback",
    "a callback before a cancel",
    "a callback overtaking a time-out",
    "a stale callback",
    "a duplicate callback",
    "a cancel refused",
    "a deadline past the pivot",
    "a crash",
    "a finished branch undone",
    "a nested branch undone",
    "a branch past the pivot",
    "two winners at once",
    "a loser that finishes late",
    "a race that nobody wins",
    "a nested race",
    "a join past a failed branch",
    "a nested branch that fails alone",
    "a join past a branch that needs a person",
    "an undo past a branch that needs a person",
    "a dropped branch that outlives its root",
    "a best-effort step given up past the pivot",
];

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SAGA_TEST_SEEDS") else { return 0..5000 };
    let (from, to) = range.split_once("..").expect("SAGA_TEST_SEEDS is written like 0..5000");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn whatever_happens_a_saga_keeps_the_rules_and_ends() {
    let mut met = BTreeSet::new();
    for seed in seeds() {
        let mut world = World::new(seed);
        world.storm();
        world.calm();
        world.judge_outcome();
        met.append(&mut world.met);
    }
    let missed: Vec<_> = SITUATIONS.iter().filter(|situation| !met.contains(*situation)).collect();
    assert!(missed.is_empty(), "no seed led to {missed:?}");
}
