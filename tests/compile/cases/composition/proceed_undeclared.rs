use saga_compile_tests::*;

#[saga_executor(query, state = Order, next(Finish))]
struct Look;

impl Query for Look {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.proceed("SEEN")) // here
    }
}

fn main() {}
