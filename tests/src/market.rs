//! A basket with all three kinds of fork inside each other, and the participants' ledger for it.
//!
//! Each seller's line may fail alone. In a line, carriers race, and then all its labels must print.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use saga_core::{Outcome, StepContext, StepKey, prelude::*};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

/// The stored names of the basket and of its branches.
pub const NAMES: [&str; 4] = ["basket", "line", "quote", "label"];

/// What goes wrong with one effect.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Trouble {
    /// It is refused for good.
    Refused,
    /// It takes this many milliseconds.
    Slow(u64),
    /// It happens, but no reply comes, and its undo asks for a person until the market is repaired.
    Broken,
    /// It happens, and its saga waits for a callback that never comes.
    Silent,
}

/// The state of a basket, and of each branch.
#[derive(Debug, Clone, Default, Serialize, Deserialize, SagaState)]
pub struct Part {
    /// Where it is, such as `line-0/quote-1/`. With a step's name, that names an effect.
    path: String,
    /// How many lines the basket has, and how many quotes each line.
    width: [usize; 2],
    troubles: BTreeMap<String, Trouble>,
    wallet: Option<String>,
    /// The effects that it has had, with those of the branches that it has kept.
    pub effects: BTreeSet<String>,
    /// Why each line that was dropped has failed.
    pub dropped: Vec<String>,
}

impl Part {
    /// A basket of `lines` with `quotes` each, and the troubles of its effects, by their names.
    pub fn basket(lines: usize, quotes: usize, troubles: &[(&str, Trouble)]) -> Self {
        let troubles = troubles.iter().map(|(name, it)| (name.to_string(), *it)).collect();
        Self { width: [lines, quotes], troubles, ..Self::default() }
    }

    /// The same basket, which locks this name.
    pub fn with_wallet(self, name: &str) -> Self {
        Self { wallet: Some(name.to_owned()), ..self }
    }

    fn children(&self, kind: &str, count: usize) -> Vec<Self> {
        let child = |number| Self {
            path: format!("{}{kind}-{number}/", self.path),
            width: self.width,
            troubles: self.troubles.clone(),
            ..Self::default()
        };
        (0..count).map(child).collect()
    }
}

/// Holds the funds under a lock, forks the lines, and pays.
#[saga(name = "basket", version = 1)]
pub struct Basket {
    #[start]
    hold: Hold,
    line: Line,
    total: Total,
    #[step(name = "pay")]
    pay: Book,
}

/// One seller's line.
#[saga(name = "line", version = 1, deadline = "1m")]
pub struct Line {
    #[start]
    #[step(name = "reserve")]
    reserve: Book,
    tender: Tender,
    quote: Quote,
    pack: Pack,
    label: Label,
}

/// One carrier's offer.
#[saga(name = "quote", version = 1)]
pub struct Quote(
    #[start]
    #[step(name = "book")]
    Offer,
);

#[saga(name = "label", version = 1)]
struct Label(#[start] Book);

fn wallet(basket: &Part) -> Vec<String> {
    Vec::from_iter(basket.wallet.clone())
}

/// Writes a command that has one effect, and then takes the way out that the closure gives.
macro_rules! command {
    ($(#[$doc:meta])* $name:ident($($argument:tt)*) |$part:ident, $step:ident| $way_out:expr) => {
        $(#[$doc])*
        #[saga_executor(command, state = Part, in_doubt = revert, resume = (), $($argument)*)]
        pub struct $name(Market);

        impl Command for $name {
            async fn process(&self, $part: &mut Part, $step: Step<Self>) -> StepResult<Self> {
                if self.0.apply($part, &$step).await? == Some(Trouble::Silent) {
                    return Ok($step.pause("ASKED", None));
                }
                Ok($way_out)
            }

            async fn revert(&self, part: &Part, step: Revert<Self>) -> RevertResult<Self> {
                self.0.undo(part, &step, step.forward_key()).map(|()| step.done("UNDONE"))
            }
        }
    };
}

command!(
    /// An effect that can stand anywhere.
    Book(next(_))
        | part,
    step | step.proceed("BOOKED")
);
command!(
    /// A carrier's effect.
    Offer(next(_))
        | part,
    step | step.proceed("OFFERED")
);
command!(
    /// The basket's first effect.
    Hold(fork_each(Line), wait = settled, join = Total, lock = wallet)
        | part,
    step | step.fork_each(part.children("line", part.width[0]), "HELD")
);
command!(
    /// Starts the race.
    Tender(fork_each(Quote), wait = first, join = Pack)
        | part,
    step | step.fork_each(part.children("quote", part.width[1]), "TENDERED")
);
command!(
    /// Keeps the winner, and ends its line with a fork that has no join.
    Pack(fork_each(Label))
        | part,
    step | {
        part.effects.extend(step.branches::<Tender>()?.effects);
        let labels = part.children("label", 1);
        part.effects.extend(labels.iter().map(|label| format!("{}book", label.path)));
        step.fork_each(labels, "PACKED")
    }
);

/// Keeps the lines that have succeeded.
#[saga_executor(query, state = Part, next(_))]
pub struct Total;

impl Query for Total {
    async fn process(&self, basket: &mut Part, step: Step<Self>) -> StepResult<Self> {
        for line in step.branches::<Hold>()? {
            match line {
                Ok(line) => basket.effects.extend(line.effects),
                Err(failure) => basket.dropped.push(failure.to_string()),
            }
        }
        Ok(step.proceed("TOTALLED"))
    }
}

/// The participants. They apply each key once, and refuse it once it is undone.
#[derive(Clone, Default)]
pub struct Market(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    /// By business key, and then by name.
    baskets: BTreeMap<String, BTreeMap<String, Effect>>,
    last_calls: BTreeMap<String, Instant>,
    is_repaired: bool,
}

#[derive(Default)]
struct Effect {
    keys: BTreeSet<String>,
    undo_keys: BTreeSet<String>,
}

impl Market {
    /// A basket whose steps call this market.
    pub fn saga(&self) -> Basket {
        let book = || Book(self.clone());
        let (tender, pack) = (Tender(self.clone()), Pack(self.clone()));
        let line = Line {
            reserve: book(),
            tender,
            quote: Quote(Offer(self.clone())),
            pack,
            label: Label(book()),
        };
        Basket { hold: Hold(self.clone()), line, total: Total, pay: book() }
    }

    fn post<T>(&self, name: &str, step: &StepContext, change: impl FnOnce(&mut Effect) -> T) -> T {
        let (mut ledger, basket) = (self.0.lock(), step.business_key().to_owned());
        ledger.last_calls.insert(basket.clone(), Instant::now());
        change(ledger.baskets.entry(basket).or_default().entry(name.to_owned()).or_default())
    }

    async fn apply(
        &self,
        part: &mut Part,
        step: &StepContext,
    ) -> Result<Option<Trouble>, StepError> {
        let name = format!("{}{}", part.path, step.name());
        let trouble = part.troubles.get(&name).copied();
        if let Some(Trouble::Slow(millis)) = trouble {
            sleep(Duration::from_millis(millis)).await;
        }
        let apply = |effect: &mut Effect| {
            let is_accepted = trouble != Some(Trouble::Refused) && effect.undo_keys.is_empty();
            effect.keys.extend(is_accepted.then(|| step.key().to_string()));
            is_accepted && !(trouble == Some(Trouble::Broken) && step.attempt() > 1)
        };
        if !self.post(&name, step, apply) {
            return Err(StepError::fatal("REFUSED"));
        } else if trouble == Some(Trouble::Broken) {
            return Err(StepError::unknown("NO_REPLY"));
        }
        part.effects.insert(name);
        Ok(trouble)
    }

    fn undo(&self, part: &Part, step: &StepContext, key: &StepKey) -> Result<(), NonFatalError> {
        let name = format!("{}{}", part.path, step.name());
        if part.troubles.get(&name) == Some(&Trouble::Broken) && !self.0.lock().is_repaired {
            return Err(NonFatalError::manual("the seller is down"));
        }
        self.post(&name, step, |effect| {
            effect.keys.insert(key.to_string());
            effect.undo_keys.insert(step.key().to_string());
        });
        Ok(())
    }

    /// From now on, every undo succeeds.
    pub fn repair(&self) {
        self.0.lock().is_repaired = true;
    }

    /// The effects of this basket that stand.
    pub fn standing(&self, basket: &str) -> BTreeSet<String> {
        let ledger = self.0.lock();
        let effects = ledger.baskets.get(basket).into_iter().flatten();
        let stands = |effect: &Effect| !effect.keys.is_empty() && effect.undo_keys.is_empty();
        effects.filter(|(_, effect)| stands(effect)).map(|(name, _)| name.clone()).collect()
    }

    /// When a participant was last called for this basket.
    pub fn last_call(&self, basket: &str) -> Option<Instant> {
        self.0.lock().last_calls.get(basket).copied()
    }

    /// Fails unless just those effects stand that the basket has kept, each done or undone under one key.
    pub fn judge(&self, basket: &Outcome<Basket>) -> Result<(), String> {
        let (key, status) = (basket.business_key(), basket.status());
        let kept = match status {
            Status::Succeeded => basket.state().effects.clone(),
            Status::Compensated => BTreeSet::new(),
            _ => return Err(format!("{key} is {status}")),
        };
        let standing = self.standing(key);
        if standing != kept {
            return Err(format!("{key} is {status} with {kept:?}, but {standing:?} stand"));
        }
        let ledger = self.0.lock();
        let mut effects = ledger.baskets.get(key).into_iter().flatten();
        match effects.find(|(_, effect)| effect.keys.len() > 1 || effect.undo_keys.len() > 1) {
            Some((name, _)) => Err(format!("{name} of {key} was done or undone twice")),
            None => Ok(()),
        }
    }
}
