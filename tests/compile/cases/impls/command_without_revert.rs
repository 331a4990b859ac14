use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Pay;

impl Command for Pay { // here
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("PAID"))
    }
}

fn main() {}
