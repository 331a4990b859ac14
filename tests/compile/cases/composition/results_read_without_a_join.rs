use saga_compile_tests::*;

#[saga_executor(query, state = Order, fork(BookHotel))]
struct Split;
stubs!(Query for Split);

#[saga_executor(query, state = Order)]
struct Collect;

impl Query for Collect {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        step.branches::<Split>()?; // here
        Ok(step.complete("COLLECTED"))
    }
}

fn main() {}
