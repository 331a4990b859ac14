use saga_compile_tests::*;

#[saga_executor(query, state = Room)]
struct Pay;

impl Query for Pay {
    async fn process(&self, _: &mut Room, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("PAID")) // here
    }
}

fn main() {}
