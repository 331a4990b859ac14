use saga_compile_tests::*;

#[saga_executor(query, state = Order)] // here
struct Pay;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
}

fn main() {}
