use saga_compile_tests::*;

#[saga_executor(revert_after, of = Finish, fork(BookHotel), join = Finish)] // here
struct Pay;

impl RevertAfter for Pay {
    async fn run(&self, _: &Order, step: SubStep<Self>) -> RevertResult<Self> {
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
