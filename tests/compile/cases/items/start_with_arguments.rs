use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start(first)] // here
    finish: Finish,
}

fn main() {}
