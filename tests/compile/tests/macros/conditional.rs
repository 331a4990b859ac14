//! `#[cfg]` and `#[cfg_attr]` work on whatever the macros read. `true` and `false` stand for
//! features.

use saga_compile_tests::{BookHotel, BookRoom, Deserialize, Finish, Order, Room, Serialize, stubs};
use saga_core::{Json, prelude::*};

use crate::run;

fn steps<S: Saga>() -> Vec<String> {
    S::graph().steps.into_iter().map(|step| step.name).collect()
}

#[saga_executor(query, state = Order, next(Finish))]
struct Begin;

impl Query for Begin {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<Finish>("BEGUN"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_that_is_off_is_no_step() {
    #[saga(name = "named", version = 1)]
    struct Named {
        #[cfg(false)]
        absent: NoSuchType,
        #[start]
        begin: Begin,
        #[cfg(true)]
        #[cfg(false)]
        half: NoSuchType,
        #[cfg_attr(true, cfg_attr(true, cfg(false)))]
        nested: NoSuchType,
        #[cfg(true)]
        finish: Finish,
    }

    let done = run(Named { begin: Begin, finish: Finish }, Order::default()).await;
    assert_eq!(done.events(), ["BEGUN", "FINISHED"]);
    assert_eq!(steps::<Named>(), ["begin", "finish"]);
}

#[tokio::test(start_paused = true)]
async fn unnamed_fields_are_numbered_without_those_that_are_off() {
    #[saga(name = "unnamed", version = 1)]
    struct Unnamed(#[cfg(false)] NoSuchType, Finish, #[start] Begin);

    let done = run(Unnamed(Finish, Begin), Order::default()).await;
    assert_eq!(done.events(), ["BEGUN", "FINISHED"]);
}

#[test]
fn the_start_and_with_it_the_state_may_depend_on_a_condition() {
    #[saga(name = "either", version = 1)]
    struct Either {
        #[cfg(false)]
        #[start]
        first: BookRoom,
        #[start]
        #[cfg(true)]
        first: Finish,
    }

    #[saga(name = "marked", version = 1)]
    struct Marked {
        #[cfg_attr(false, start)]
        finish: Finish,
        #[cfg_attr(true, start)]
        begin: Begin,
    }

    let _: <Either as Saga>::State = Order::default();
    assert_eq!(Either::graph().start, "finish");
    assert_eq!(Marked::graph().start, "begin");
}

#[tokio::test(start_paused = true)]
async fn a_child_saga_may_depend_on_a_condition() {
    #[saga(name = "trip", version = 1)]
    struct Trip {
        #[start]
        plan: Plan,
        #[cfg(false)]
        car: BookCar,
        #[cfg(true)]
        hotel: BookHotel,
        finish: Finish,
    }

    #[cfg_attr(false, saga_executor(query, state = Order, fork(BookCar), join = Finish))]
    #[cfg_attr(true, saga_executor(query, state = Order, fork(BookHotel), join = Finish))]
    struct Plan;

    impl Query for Plan {
        async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
            Ok(step.fork((Room,), "PLANNED"))
        }
    }

    let trip = Trip { plan: Plan, hotel: BookHotel { book: BookRoom }, finish: Finish };
    assert_eq!(run(trip, Order::default()).await.events(), ["PLANNED", "FINISHED"]);
}

#[test]
fn an_executor_may_have_conditional_fields_parameters_and_chains() {
    #[saga(name = "paying", version = 1)]
    struct Paying<#[cfg(false)] Absent = NoSuchType> {
        #[start]
        pay: Pay,
        warn: Warn,
        log: Log,
    }

    #[revert_before(start_from = Warn)]
    #[cfg_attr(true, saga_executor(command, state = Order, in_doubt = revert))]
    #[cfg_attr(false, revert_after(start_from = NoSuchType))]
    #[cfg_attr(true, revert_after(start_from = Log))]
    struct Pay<#[cfg(false)] Gateway, #[cfg(true)] const LIMIT: u8 = 1> {
        #[cfg(false)]
        gateway: Gateway,
    }

    #[saga_executor(revert_before, of = Pay)]
    struct Warn(#[cfg(false)] NoSuchType);

    #[saga_executor(revert_after, of = Pay)]
    struct Log;

    stubs!(Command for Pay, RevertBefore for Warn, RevertAfter for Log);
    let graph = Paying::graph();
    let pay = graph.step("pay").unwrap();
    assert_eq!(pay.revert_before.as_deref(), Some("warn"));
    assert_eq!(pay.revert_after.as_deref(), Some("log"));
}

#[test]
fn conditions_work_inside_macro_rules_and_beside_derives() {
    macro_rules! define {
        ($name:literal, $first:ty, $condition:meta) => {
            #[derive(Clone)]
            #[saga(name = $name, version = 1)]
            #[derive(Default)]
            struct Generated {
                #[$condition]
                absent: NoSuchType,
                #[start]
                only: $first,
            }
        };
    }

    #[saga_executor(query, state = Order)]
    #[derive(Clone, Default)]
    struct Only;

    stubs!(Query for Only);
    define!("generated", Only, cfg(false));
    assert_eq!(steps::<Generated>(), ["only"]);
}

#[test]
fn a_secret_may_depend_on_a_condition() {
    #[derive(Serialize, Deserialize, SagaState)]
    #[cfg_attr(false, saga_state(event = NoSuchType))]
    struct Card {
        #[cfg(false)]
        #[saga_state(secret)]
        absent: NoSuchType,
        #[cfg_attr(true, saga_state(secret), serde(rename = "pan"))]
        number: String,
        #[cfg_attr(false, saga_state(secret))]
        holder: String,
    }

    #[saga(name = "charging", version = 1)]
    struct Charging(#[start] Charge);

    #[saga_executor(query, state = Card)]
    struct Charge;

    stubs!(Query for Charge);
    assert_eq!(Charging::graph().secrets, ["number", "pan"]);
}

#[test]
fn an_event_is_stored_without_the_variants_and_fields_that_are_off() {
    #[derive(Debug, PartialEq, SagaEvent)]
    enum Event {
        #[cfg(false)]
        Paid(NoSuchType),
        #[cfg(true)]
        #[cfg_attr(true, saga_event(rename = "CHARGED"))]
        Paid {
            #[cfg(false)]
            absent: NoSuchType,
            cents: u8,
        },
        Counted(#[cfg(false)] NoSuchType, u8),
    }

    for (event, name, payload) in [
        (Event::Paid { cents: 1 }, "CHARGED", r#"{"cents":1}"#),
        (Event::Counted(2), "COUNTED", r#"{"0":2}"#),
    ] {
        let stored = event.to_stored().unwrap();
        assert_eq!((stored.name(), stored.payload().map(Json::as_str)), (name, Some(payload)));
        assert_eq!(Event::from_stored(&stored), Some(event));
    }
}
