//! Sagas put together from other modules and crates.

use saga_compile_tests::{BookHotel, BookRoom, Finish, Order};
use saga_core::prelude::*;

use crate::run;

mod shop {
    use saga_compile_tests::{Order, Room};
    use saga_core::prelude::*;

    /// More visible than its steps.
    #[saga(name = "shop", version = 1)]
    pub(crate) struct Shop {
        #[start]
        reserve: stock::Reserve,
        release: stock::Release,
        announce: stock::Announce,
        split: Split,
        hotel: saga_compile_tests::BookHotel,
        decline: Decline,
    }

    pub(crate) fn shop(hotel: saga_compile_tests::BookHotel) -> Shop {
        let (reserve, release, announce) = (stock::Reserve, stock::Release, stock::Announce);
        Shop { reserve, release, announce, split: Split, hotel, decline: Decline }
    }

    #[saga_executor(query, state = Order, fork(saga_compile_tests::BookHotel,), join = Decline,)]
    struct Split;

    impl Query for Split {
        async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
            Ok(step.fork((Room,), "SPLIT"))
        }
    }

    #[saga_executor(state = Order, pivot)]
    struct Decline;

    impl Pivot for Decline {
        async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
            let (Room,) = step.branches::<Split>()?;
            Err(StepError::fatal("DECLINED"))
        }
    }

    mod stock {
        use saga_compile_tests::Order;
        use saga_core::prelude::*;

        #[derive(Clone)]
        #[revert_before(start_from = Announce)]
        #[saga_executor(in_doubt = manual, next(super::Split), state = Order, command)]
        #[derive(Debug)]
        #[revert_after(start_from = Release)]
        pub(super) struct Reserve;

        impl Command for Reserve {
            async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
                Ok(step.next::<super::Split>(format!("{:?}", self.clone())))
            }

            async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
                Ok(step.done("REVERTED"))
            }
        }

        #[saga_executor(revert_before, of = Reserve)]
        pub(crate) struct Announce;

        impl RevertBefore for Announce {
            async fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
                Ok(step.complete("BEFORE"))
            }
        }

        #[saga_executor(revert_after, of = Reserve)]
        pub(super) struct Release;

        impl RevertAfter for Release {
            async fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
                Ok(step.complete("AFTER"))
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn steps_may_be_private_or_foreign_with_attributes_in_any_order() {
    let done = run(shop::shop(BookHotel { book: BookRoom }), Order::default()).await;
    assert_eq!(done.events(), ["Reserve", "SPLIT", "BEFORE", "REVERTED", "AFTER"]);
}

#[saga_executor(query, state = Order, next(Finish))]
struct Begin;

impl Query for Begin {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<Finish>("BEGUN"))
    }
}

#[tokio::test(start_paused = true)]
async fn an_edge_reaches_the_field_with_its_stored_name() {
    #[saga(name = "errand", version = 1)]
    struct Old(#[start] Begin, Finish);

    #[saga(name = "errand", version = 2)]
    struct New(#[start] Begin, FinishBetter);

    #[saga_executor(query, state = Order, name = "finish")]
    struct FinishBetter;

    impl Query for FinishBetter {
        async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
            Ok(step.complete("IMPROVED"))
        }
    }

    assert_eq!(run(Old(Begin, Finish), Order::default()).await.events(), ["BEGUN", "FINISHED"]);
    assert_eq!(
        run(New(Begin, FinishBetter), Order::default()).await.events(),
        ["BEGUN", "IMPROVED"]
    );
}
