use saga_compile_tests::*;

#[saga_executor(retriable, state = Order)]
struct Pay;

impl Retriable for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        "12".parse::<u64>().fatal()?; // here
        Ok(step.complete("PAID"))
    }
}

fn main() {}
