//! The macros of `saga-core`, which re-exports them. Depend on that crate, not on this one.

mod args;
mod attribute;
mod event;
mod executor;
mod item;
mod saga;
mod state;

use proc_macro::TokenStream;

/// Makes a struct a step of a saga. Implement the trait of its kind beside it.
///
/// | argument | meaning |
/// |---|---|
/// | `query`, `command`, `pivot`, `retriable`, `best_effort`, `revert_before`, `revert_after` | the kind; exactly one |
/// | `state = Order` | the state of a forward step |
/// | `of = Reserve` | the command of a `revert_before` or `revert_after` step |
/// | `next(A, B, End)` | the steps it may lead to; without it, the step ends the saga or chain |
/// | `next(_)` | it leads to the successor that its saga chooses, with `step.proceed` |
/// | `in_doubt = revert`, `confirm` or `manual` | required on a command; a pivot defaults to `manual` |
/// | `resume = T`, `revert_resume = T` | the payload of its callbacks, and of its `revert`'s |
/// | `on_timeout = rewind` | after its pause has timed out, it gets the state from before the step |
/// | `fork(A, B)` or `fork_each(A)` | child sagas |
/// | `join = C` | the step after them, which reads their results; without it, the saga chooses |
/// | `wait = all`, `settled` or `first` | whether all must succeed, each may fail alone, or one wins |
/// | `blocking` | implement the `Blocking...` trait, with plain `fn`s |
/// | `name = "reserve"` | the stored name; by default the type's, in kebab case |
/// | `service = "stock"` | the participant, for its limit, rate, breaker and pause |
/// | `key_lifetime = "24h"` or `forever` | how long the participant remembers a key; 24 hours by default |
/// | `lock = wallet`, with `until = Capture` | a `fn(&State)` that gives the names to lock, and the last step that needs them |
/// | `retry = RetryPolicy::attempts(3)`, `timeout = "5s"` | in place of the saga's or the engine's |
#[proc_macro_attribute]
pub fn saga_executor(args: TokenStream, item: TokenStream) -> TokenStream {
    executor::ATTRIBUTE.expand(args.into(), item.into()).into()
}

/// Gives a command a chain that runs before its `revert`: `#[revert_before(start_from = First)]`.
#[proc_macro_attribute]
pub fn revert_before(args: TokenStream, item: TokenStream) -> TokenStream {
    executor::defer_chain("revert_before", args.into(), item.into()).into()
}

/// Gives a command a chain that runs after its `revert`: `#[revert_after(start_from = First)]`.
#[proc_macro_attribute]
pub fn revert_after(args: TokenStream, item: TokenStream) -> TokenStream {
    executor::defer_chain("revert_after", args.into(), item.into()).into()
}

/// Makes a struct a saga. Its fields are its executors and child sagas, one marked `#[start]`.
///
/// | argument | meaning |
/// |---|---|
/// | `name = "place-order"`, `version = 1` | what its instances are stored under; both required |
/// | `retry = RetryPolicy::attempts(3)`, `timeout = "5s"` | for steps that set none |
/// | `signals(ChangeAddress)` | the signals that it takes |
/// | `deadline = "2h"` | how long after its start it turns back |
/// | `id = path` | a `fn(&str) -> String` that makes a saga id from the business key |
/// | `key = path` | a `fn(&KeyParts) -> String` that makes step keys |
///
/// | on a field | meaning |
/// |---|---|
/// | `#[step(then = ship)]` or `#[step(then = End)]` | where its `next(_)` leads; by default to the next field that goes forward, or to the end |
/// | `#[step(name = "tell-seller")]` | the step's stored name, so that one executor can stand twice |
///
/// A duration is text such as `"1h 30m"`, or an expression of type `Duration`.
///
/// A field that `#[cfg(...)]` turns off is not part of the saga.
#[proc_macro_attribute]
pub fn saga(args: TokenStream, item: TokenStream) -> TokenStream {
    saga::ATTRIBUTE.expand(args.into(), item.into()).into()
}

/// Makes a serde type the state of sagas.
///
/// | in `#[saga_state(...)]` | means |
/// |---|---|
/// | `event = OrderEvent` | its events, which are otherwise strings |
/// | `revision = 2, from = OrderV1` | a stored state of an earlier revision is read as `OrderV1`, and converted with `From` |
/// | `removed("coupon", "lines.note")` | these stored fields may be dropped. `*` stands for any key of a map |
///
/// `#[saga_state(secret)]` on a field hides it from the console and the command line, with its value
/// wherever a step has put that. Derive this on a nested type or a callback to mark its fields too.
/// `#[saga_state(index)]` on a field lets searches find the saga by its value.
#[proc_macro_derive(SagaState, attributes(saga_state))]
pub fn derive_saga_state(item: TokenStream) -> TokenStream {
    state::expand(syn::parse_macro_input!(item)).into()
}

/// Makes an enum the events of a saga. It needs no other derive.
///
/// A variant is stored in SCREAMING_SNAKE_CASE, or as `#[saga_event(rename = "...")]` says.
/// `#[saga_event(removed("OLD_VARIANT", "MADE_PAYMENT.fee"))]` on the enum names what may be dropped.
#[proc_macro_derive(SagaEvent, attributes(saga_event))]
pub fn derive_saga_event(item: TokenStream) -> TokenStream {
    event::expand(syn::parse_macro_input!(item)).into()
}

/// Finishes `#[saga]` on a struct that has `#[cfg]` inside it. That attribute adds it.
#[proc_macro_derive(DeferredSaga, attributes(__saga_deferred, start, step))]
pub fn derive_deferred_saga(item: TokenStream) -> TokenStream {
    saga::ATTRIBUTE.expand_deferred(syn::parse_macro_input!(item)).into()
}

/// Finishes `#[saga_executor]` on a struct that has `#[cfg]` inside it. That attribute adds it.
#[proc_macro_derive(DeferredExecutor, attributes(__saga_deferred))]
pub fn derive_deferred_executor(item: TokenStream) -> TokenStream {
    executor::ATTRIBUTE.expand_deferred(syn::parse_macro_input!(item)).into()
}
