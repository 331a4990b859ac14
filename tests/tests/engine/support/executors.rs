//! Executors that do what the [`World`](super::World) says, and go where the state's route says.

use std::collections::{HashMap, VecDeque};

use super::*;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, SagaState)]
pub struct Order {
    /// The steps that follow the current one. The saga ends when there are none.
    pub route: VecDeque<String>,
    /// Every forward call adds its name here before it succeeds or fails.
    pub trail: Vec<String>,
    /// Tells branches of one saga apart: it is appended to the names of their calls.
    pub label: String,
    pub note: String,
    pub weight: f64,
    pub items: HashMap<String, u32>,
    pub tree: serde_json::Value,
}

impl Order {
    pub fn via(route: &[&str]) -> Self {
        Self { route: route.iter().map(|&step| step.to_owned()).collect(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Pending,
    Paid,
    Declined,
}

pub fn is_named(type_name: &str, stored_name: &str) -> bool {
    stored_name.replace('-', "").eq_ignore_ascii_case(type_name)
}

/// Declares a forward executor that may pause, end, or go on to any of `next`.
macro_rules! forward {
    ($name:ident: $kind:ident($($args:tt)*) $(#[$chain:meta])* next($($next:ident),*) $($more:item)*) => {
        #[saga_executor($($args)*, state = Order, resume = Reply, next($($next,)* End))]
        $(#[$chain])*
        pub struct $name(pub World);

        impl $kind for $name {
            async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
                let act = self.0.process(order, &step).await?;
                if let Act::Pause(timeout) = act {
                    return Ok(step.pause("PAUSED", timeout));
                }
                Ok(match order.route.pop_front() {
                    None => step.complete("DONE"),
                    $(Some(next) if is_named(stringify!($next), &next) => match act {
                        Act::PauseThen(timeout) => step.pause_then::<$next>("ASKED", timeout),
                        Act::Sleep(duration) => step.sleep::<$next>("DONE", duration),
                        _ => step.next::<$next>("DONE"),
                    },)*
                    Some(next) => panic!("no edge to {next}"),
                })
            }

            $($more)*
        }
    };
}

/// Declares a command as [`forward!`] does, with a `revert` that may pause.
macro_rules! command {
    ($name:ident($($args:tt)*) $($edges:tt)*) => {
        forward! {
            $name: Command(command, revert_resume = Reply, $($args)*) $($edges)*

            async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
                Ok(match self.0.revert(order, &step).await? {
                    Act::Pause(timeout) => step.pause("UNDOING", timeout),
                    _ => step.done("UNDONE"),
                })
            }
        }
    };
}

/// Declares a saga whose fields are all made from a [`World`](super::World).
macro_rules! scripted_saga {
    ($name:ident($($args:tt)*) { $start:ident: $first:ident $(, $field:ident: $part:ident)* $(,)? }
     $(branches { $($branch:ident: $child:ident),* })?) => {
        #[saga($($args)*)]
        pub struct $name {
            #[start]
            $start: $first,
            $($field: $part,)*
            $($($branch: $child,)*)?
        }

        impl $name {
            pub fn new(world: &World) -> Self {
                Self {
                    $start: $first(world.clone()),
                    $($field: $part(world.clone()),)*
                    $($($branch: $child::new(world),)*)?
                }
            }
        }
    };
}
