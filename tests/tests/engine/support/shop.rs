//! One saga with a step of every kind. It starts at `create`, and any step leads to any other.

use saga_core::KeyParts;

use super::*;

macro_rules! to_anywhere {
    ($declare:ident! $($step:tt)*) => {
        $declare!($($step)* next(Look, Reserve, Pay, Book, Wire, Pack, Capture, Ship, Notify));
    };
}

to_anywhere!(command! Create(in_doubt = revert));
to_anywhere!(forward! Look: Query(query));
to_anywhere!(command! Reserve(in_doubt = revert, service = "stock"));
to_anywhere!(command! Pay(in_doubt = revert));
to_anywhere!(command! Book(in_doubt = confirm));
to_anywhere!(command! Wire(in_doubt = manual));
to_anywhere!(
    command! Pack(in_doubt = revert)
    #[revert_before(start_from = Recall)]
    #[revert_after(start_from = Restock)]
);
forward!(Capture: Pivot(pivot, in_doubt = confirm) next(Notify));
forward!(Ship: Pivot(pivot) next(Notify));
forward!(Notify: Retriable(retriable) next(Notify));

impl Confirm for Book {
    async fn confirm(&self, order: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        Ok(match self.0.confirm(order, &step).await? {
            Act::NotApplied => step.not_applied(),
            _ => step.applied("FOUND"),
        })
    }
}

impl Confirm for Capture {
    async fn confirm(&self, order: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        Ok(match (self.0.confirm(order, &step).await?, order.route.pop_front()) {
            (Act::NotApplied, _) => step.not_applied(),
            (_, Some(_)) => step.applied_then::<Notify>("FOUND"),
            (_, None) => step.applied_and_complete("FOUND"),
        })
    }
}

/// A chain of two steps around the `revert` of `pack`.
macro_rules! chain {
    ($kind:ident($word:ident): $first:ident, $second:ident) => {
        #[saga_executor($word, of = Pack, resume = Reply, next($second, End))]
        pub struct $first(World);

        impl $kind for $first {
            async fn run(&self, order: &Order, step: SubStep<Self>) -> RevertResult<Self> {
                Ok(match self.0.run(order, &step).await? {
                    Act::Pause(timeout) => step.pause("PAUSED", timeout),
                    Act::PauseThen(timeout) => step.pause_then::<$second>("ASKED", timeout),
                    Act::PauseThenComplete(timeout) => step.pause_then_complete("ASKED", timeout),
                    _ => step.next::<$second>("DONE"),
                })
            }
        }

        #[saga_executor($word, of = Pack, resume = Reply)]
        pub struct $second(World);

        impl $kind for $second {
            async fn run(&self, order: &Order, step: SubStep<Self>) -> RevertResult<Self> {
                self.0.run(order, &step).await.map(|_| step.complete("DONE"))
            }
        }
    };
}

chain!(RevertBefore(revert_before): Recall, Unlabel);
chain!(RevertAfter(revert_after): Restock, Apologize);

macro_rules! shop {
    ($name:ident($($args:tt)*)) => {
        scripted_saga!($name($($args)*) {
            create: Create, look: Look, reserve: Reserve, pay: Pay, book: Book, wire: Wire,
            pack: Pack, recall: Recall, unlabel: Unlabel, restock: Restock, apologize: Apologize,
            capture: Capture, ship: Ship, notify: Notify,
        });
    };
}

shop!(Shop(name = "shop", version = 1));
shop!(RushShop(name = "rush-shop", version = 1, deadline = "30s"));
shop!(BrandedShop(name = "branded-shop", version = 1, id = branded_id, key = branded_key));

fn branded_id(business_key: &str) -> String {
    format!("ORD-{}", business_key.to_lowercase())
}

fn branded_key(parts: &KeyParts<'_>) -> String {
    format!("{}/{}/{}/{:?}", parts.saga_id, parts.step, parts.visit, parts.direction)
}
