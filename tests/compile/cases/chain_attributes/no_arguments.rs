use saga_compile_tests::*;

#[saga_executor(command, state = Order, in_doubt = revert)]
#[revert_after] // here
struct Pay;

impl Command for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("PAID"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("REFUNDED"))
    }
}

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
}

fn main() {
    let _ = Engine::builder(saga_core::MemoryStore::new()).saga(PlaceOrder { pay: Pay });
}
