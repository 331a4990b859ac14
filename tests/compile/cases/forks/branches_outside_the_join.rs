use saga_compile_tests::*;

#[saga_executor(query, state = Order, fork(BookHotel), join = Finish)]
struct Split;

stubs!(Query for Split);

#[saga_executor(query, state = Order)]
struct Pay;

impl Query for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        step.branches::<Split>()?; // here
        Ok(step.complete("PAID"))
    }
}

fn main() {}
