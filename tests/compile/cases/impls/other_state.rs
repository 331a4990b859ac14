use saga_compile_tests::*;

#[saga_executor(query, state = Order)]
struct Pay;

impl Query for Pay {
    async fn process(&self, _: &mut Room, step: Step<Self>) -> StepResult<Self> { // here
        Ok(step.complete("PAID"))
    }
}

fn main() {}
