use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Pay;

impl Command for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("PAID"))
    }

    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        order.notes.clear(); // here
        Ok(step.done("REFUNDED"))
    }
}

fn main() {}
