use saga_compile_tests::*;

#[saga_executor(query, state = "Order")] // here
struct Pay;

impl Query for Pay {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("PAID"))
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
