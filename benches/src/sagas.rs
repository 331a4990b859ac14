//! The sagas that are timed.

use std::{sync::Arc, time::Duration};

use saga_bench_load::{Order, Step as Stage};
use saga_core::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

#[derive(Serialize, Deserialize, SagaState)]
#[serde(transparent)]
pub struct OrderState {
    pub order: Order,
}

/// The order workload.
#[saga(name = "order", version = 1)]
#[derive(Default)]
pub struct PlaceOrder {
    #[start]
    pub validate: Validate,
    reserve: Reserve,
    charge: Charge,
    pack: Pack,
    ship: Ship,
}

/// The first step, where the recovery benchmark can hold a saga or learn that it has come back.
#[saga_executor(query, state = OrderState, next(Reserve), timeout = "1h")]
#[derive(Default)]
pub struct Validate {
    pub stalls: bool,
    pub reached: Option<Arc<Notify>>,
}

impl Query for Validate {
    async fn process(&self, state: &mut OrderState, step: Step<Self>) -> StepResult<Self> {
        if self.stalls {
            std::future::pending::<()>().await;
        }
        self.reached.as_deref().map(Notify::notify_waiters);
        state.order.apply(Stage::Validate).fatal()?;
        Ok(step.next::<Reserve>("VALIDATED"))
    }
}

macro_rules! command {
    ($name:ident -> $next:ident, $done:literal, $undone:literal) => {
        #[saga_executor(command, state = OrderState, next($next), in_doubt = revert)]
        #[derive(Default)]
        pub struct $name;

        impl Command for $name {
            async fn process(&self, state: &mut OrderState, step: Step<Self>) -> StepResult<Self> {
                state.order.apply(Stage::$name).fatal()?;
                Ok(step.next::<$next>($done))
            }

            async fn revert(&self, _: &OrderState, step: Revert<Self>) -> RevertResult<Self> {
                Ok(step.done($undone))
            }
        }
    };
}

command!(Reserve -> Charge, "RESERVED", "RELEASED");
command!(Charge -> Pack, "CHARGED", "REFUNDED");
command!(Pack -> Ship, "PACKED", "UNPACKED");

/// The step that an event of a compensation undid.
pub fn undone_by(event: &str) -> Option<Stage> {
    match event {
        "RELEASED" => Some(Stage::Reserve),
        "REFUNDED" => Some(Stage::Charge),
        "UNPACKED" => Some(Stage::Pack),
        _ => None,
    }
}

#[saga_executor(query, state = OrderState)]
#[derive(Default)]
pub struct Ship;

impl Query for Ship {
    async fn process(&self, state: &mut OrderState, step: Step<Self>) -> StepResult<Self> {
        state.order.apply(Stage::Ship).fatal()?;
        Ok(step.complete("SHIPPED"))
    }
}

/// The state of the sagas whose length, size or width is chosen at run time.
#[derive(Clone, Serialize, Deserialize, SagaState)]
pub struct Tally {
    pub wanted: u32,
    pub count: u32,
    pub wait_ms: u64,
    /// Whether each step also changes the far end of the state, so that all of it is stored again.
    pub rewrites: bool,
    pub padding: String,
}

/// Counts to `wanted`, a step at a time.
#[saga(name = "loop", version = 1)]
pub struct Loop {
    #[start]
    pub count: Count,
}

#[saga_executor(query, state = Tally, next(Count, End))]
pub struct Count;

impl Query for Count {
    async fn process(&self, tally: &mut Tally, step: Step<Self>) -> StepResult<Self> {
        if tally.wait_ms > 0 {
            tokio::time::sleep(Duration::from_millis(tally.wait_ms)).await;
        }
        tally.count += 1;
        if tally.rewrites {
            tally.padding.push('.');
        }
        Ok(if tally.count < tally.wanted {
            step.next::<Count>("COUNTED")
        } else {
            step.complete("DONE")
        })
    }
}

/// [`Loop`] on the blocking pool.
#[saga(name = "blocking-loop", version = 1)]
pub struct BlockingLoop {
    #[start]
    pub count: BlockingCount,
}

#[saga_executor(query, blocking, state = Tally, next(BlockingCount, End))]
pub struct BlockingCount;

impl BlockingQuery for BlockingCount {
    fn process(&self, tally: &mut Tally, step: Step<Self>) -> StepResult<Self> {
        tally.count += 1;
        let more = tally.count < tally.wanted;
        Ok(if more { step.next::<BlockingCount>("COUNTED") } else { step.complete("DONE") })
    }
}

/// Pauses once, and takes its count from the callback. Its token waits in `padding`.
#[saga(name = "pause", version = 1)]
pub struct Pausing {
    #[start]
    pub ask: Ask,
}

#[saga_executor(query, state = Tally, resume = u32)]
pub struct Ask;

impl Query for Ask {
    async fn process(&self, tally: &mut Tally, step: Step<Self>) -> StepResult<Self> {
        if let Wake::Resumed(count) = step.wake() {
            tally.count = *count;
            return Ok(step.complete("ANSWERED"));
        }
        tally.padding.insert_str(0, &format!("{} ", step.resume_token()));
        Ok(step.pause("ASKED", Duration::from_secs(24 * 3600)))
    }
}

/// Forks `wanted` branches of one step each, and adds up their counts.
#[saga(name = "fork", version = 1)]
pub struct Forking {
    #[start]
    pub split: Split,
    pub branch: Loop,
    pub gather: Gather,
}

#[saga_executor(query, state = Tally, fork_each(Loop), join = Gather)]
pub struct Split;

impl Query for Split {
    async fn process(&self, tally: &mut Tally, step: Step<Self>) -> StepResult<Self> {
        let branch = Tally { wanted: 1, ..tally.clone() };
        Ok(step.fork_each(vec![branch; tally.wanted as usize], "SPLIT"))
    }
}

#[saga_executor(query, state = Tally)]
pub struct Gather;

impl Query for Gather {
    async fn process(&self, tally: &mut Tally, step: Step<Self>) -> StepResult<Self> {
        tally.count = step.branches::<Split>()?.iter().map(|branch| branch.count).sum();
        Ok(step.complete("GATHERED"))
    }
}

/// A listener that does nothing, so that only the engine's share is timed.
pub struct Deaf;

impl Listener<OrderState> for Deaf {}
