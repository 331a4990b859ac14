//! What is to become of each order, drawn from the seed.

use std::time::Duration;

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use saga_tests::cluster::{Answer, Stage};

#[derive(Clone, Copy)]
pub struct Plan {
    pub cents: i64,
    pub items: i64,
    /// What the gateway answers to the charge.
    pub charge: Answer,
    /// How long after its pause the gateway calls back, and how many times.
    pub callback: Option<(Duration, u32)>,
    /// What the warehouse answers to the packing.
    pub pack: Answer,
    /// The step that fails for good.
    pub refused_at: Option<Stage>,
    /// How long after its start the customer cancels.
    pub cancel_after: Option<Duration>,
}

impl Plan {
    pub fn draw(random: &mut StdRng) -> Self {
        let (charge, callbacks) = match random.random_range(0..20) {
            0..3 => (Answer::Pause(None), random.random_range(1..=2)),
            // The callback races the time-out, or never comes.
            3..5 => (Answer::Pause(Some(moment(random))), random.random_range(0..=2)),
            _ => (Answer::Done, 0),
        };
        let pack = match random.random_range(0..20) {
            0..3 => Answer::Fork(random.random_range(0..=3)),
            3 => Answer::Sleep(moment(random)),
            _ => Answer::Done,
        };
        let mut plan = Self {
            cents: random.random_range(100..10_000),
            items: random.random_range(1..=5),
            charge,
            callback: (callbacks > 0).then_some((moment(random), callbacks)),
            pack,
            refused_at: None,
            cancel_after: random.random_bool(0.1).then_some(moment(random)),
        };
        let fallible: Vec<_> = plan.stages().filter(|stage| *stage != Stage::Notify).collect();
        plan.refused_at = fallible.choose(random).copied().filter(|_| random.random_bool(0.2));
        plan
    }

    pub fn parcels(&self) -> u8 {
        if let Answer::Fork(parcels) = self.pack { parcels } else { 0 }
    }

    /// Every step of the order, if nothing stops it.
    pub fn stages(&self) -> impl Iterator<Item = Stage> + use<> {
        let parcels = (0..self.parcels()).flat_map(|n| [Stage::Label(n), Stage::Load(n)]);
        let before = [Stage::Reserve, Stage::Charge, Stage::Pack];
        before.into_iter().chain(parcels).chain([Stage::Ship, Stage::Notify])
    }
}

/// Whether `earlier` must be done before `later`, and undone after it.
pub fn precedes(earlier: Stage, later: Stage) -> bool {
    match (earlier, later) {
        (Stage::Label(one), Stage::Load(other)) => one == other,
        (Stage::Label(_) | Stage::Load(_), Stage::Label(_) | Stage::Load(_)) => false,
        _ => earlier < later,
    }
}

/// A short while, often none.
pub fn moment(random: &mut StdRng) -> Duration {
    Duration::from_millis(random.random_range(0..300_u64).saturating_sub(50))
}
