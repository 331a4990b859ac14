use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    client: String, // here
    finish: Finish,
}

fn main() {}
