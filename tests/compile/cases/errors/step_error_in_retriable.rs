use saga_compile_tests::*;

#[saga_executor(retriable, state = Order)]
struct Pay;

impl Retriable for Pay {
    async fn process(&self, _: &mut Order, _: Step<Self>) -> StepResult<Self> {
        Err(StepError::retryable("BUSY"))? // here
    }
}

fn main() {}
