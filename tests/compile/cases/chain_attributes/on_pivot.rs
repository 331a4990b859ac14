use saga_compile_tests::*;

#[saga_executor(pivot, state = Order)]
#[revert_after(start_from = Finish)] // here
struct Pay;

impl Pivot for Pay {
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
