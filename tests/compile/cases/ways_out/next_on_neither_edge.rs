use saga_compile_tests::*;

#[saga_executor(query, state = Order, next(Finish, Pay))]
struct Pay;

impl Query for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<Ship>("PAID")) // here
    }
}

#[saga_executor(query, state = Order)]
struct Ship;

stubs!(Query for Ship);

fn main() {}
