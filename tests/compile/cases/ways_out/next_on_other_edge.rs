use saga_compile_tests::*;

#[saga_executor(query, state = Order, next(Finish))]
struct Pay;

impl Query for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<Pay>("PAID")) // here
    }
}

fn main() {}
