use saga_compile_tests::*;

#[saga_executor(query, state = Order)]
struct Pay<G = u64>(G);

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay, // here
}

fn main() {}
