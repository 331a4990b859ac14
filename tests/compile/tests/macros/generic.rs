//! Defaulted type parameters, which let a test swap a participant's client for a mock.

use saga_compile_tests::{BookHotel, BookRoom, Finish, Order, Room};
use saga_core::prelude::*;

use crate::run;

trait Gateway: Send + Sync + 'static {
    const NAME: &str;
}

struct Stripe;
struct Mock;

impl Gateway for Stripe {
    const NAME: &str = "stripe";
}

impl Gateway for Mock {
    const NAME: &str = "mock";
}

#[saga(name = "checkout", version = 1)]
struct Checkout<G = Stripe, const TIMES: usize = 1>
where
    G: Gateway,
{
    #[start]
    split: Split<G>,
    hotel: BookHotel,
    pay: Pay<G, TIMES>,
    notify: Notify<G>,
    finish: Finish,
}

impl<G: Gateway, const TIMES: usize> Checkout<G, TIMES> {
    fn new(gateway: fn() -> G) -> Self {
        let (split, pay, notify) = (Split(gateway()), Pay(gateway()), Notify(gateway()));
        Self { split, hotel: BookHotel { book: BookRoom }, pay, notify, finish: Finish }
    }
}

#[saga_executor(query, state = Order, fork_each(BookHotel), join = Pay)]
struct Split<G = Stripe>(G);

impl<G: Gateway> Query for Split<G> {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork_each(vec![Room, Room], "SPLIT"))
    }
}

#[saga_executor(command, state = Order, next(Finish), in_doubt = revert)]
#[revert_after(start_from = Notify)]
struct Pay<G: Gateway = Stripe, const TIMES: usize = 1>(G);

impl<G: Gateway, const TIMES: usize> Command for Pay<G, TIMES> {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let rooms = step.branches::<Split>()?.len();
        order.notes.push(format!("{rooms} rooms, {TIMES} x {}", G::NAME));
        Ok(step.next::<Finish>("PAID"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("REFUNDED"))
    }
}

#[saga_executor(revert_after, of = Pay, blocking)]
struct Notify<G = Stripe>(G);

impl<G: Gateway> BlockingRevertAfter for Notify<G> {
    fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
        Ok(step.complete("NOTIFIED"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_mock_takes_the_place_of_the_default_parameter() {
    let real = run(<Checkout>::new(|| Stripe), Order::default()).await;
    let mocked = run(Checkout::<_, 3>::new(|| Mock), Order::default()).await;
    assert_eq!(real.state().notes, ["2 rooms, 1 x stripe", "finished"]);
    assert_eq!(mocked.state().notes, ["2 rooms, 3 x mock", "finished"]);
    assert_eq!(<Checkout>::graph(), Checkout::<Mock, 3>::graph());
}

#[derive(serde::Serialize, serde::Deserialize, SagaState)]
#[saga_state(event = Change<T>)]
struct Cell<T: Send + Sync + 'static>(T);

#[derive(Debug, PartialEq, SagaEvent)]
enum Change<T> {
    Set(T),
}

#[saga(name = "double", version = 1)]
struct Doubling(#[start] Double);

#[saga_executor(query, state = Cell<u8>)]
struct Double;

impl Query for Double {
    async fn process(&self, cell: &mut Cell<u8>, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete(Change::Set(cell.0 * 2)))
    }
}

#[tokio::test(start_paused = true)]
async fn states_and_events_may_be_generic() {
    assert_eq!(run(Doubling(Double), Cell(21)).await.events(), [Change::Set(42)]);
}
