use saga_compile_tests::*;

#[saga_executor(query, state = Order)] // here
struct Pay;

impl BlockingQuery for Pay {
    fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("PAID"))
    }
}

fn main() {}
