use saga_compile_tests::*;

#[saga(name = "place-order", version = 1, key = str::to_owned)] // here
struct PlaceOrder {
    #[start]
    finish: Finish,
}

fn main() {
    let _ = Engine::builder(saga_core::MemoryStore::new()).saga(PlaceOrder { finish: Finish });
}
