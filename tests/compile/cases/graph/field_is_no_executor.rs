use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    finish: Finish,
    client: String, // here
}

fn main() {}
