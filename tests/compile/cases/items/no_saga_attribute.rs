use saga_compile_tests::*;

struct PlaceOrder;

fn main() {
    Engine::builder(saga_core::MemoryStore::new()).saga(PlaceOrder); // here
}
